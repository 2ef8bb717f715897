//! The files that people upload to an issue or a pull request.

/// A forge that keeps uploaded files.
pub trait Uploads {}
