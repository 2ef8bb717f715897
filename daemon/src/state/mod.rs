//! The state directory: where each file lives, and the files that need no database.

pub mod layout;
pub mod quarantine;
pub mod setup_cache;
pub mod stop_file;
pub mod stop_report;
