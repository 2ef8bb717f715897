//! A finished run is never lost to a detail.
