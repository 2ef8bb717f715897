//! Downloads an uploaded file.
