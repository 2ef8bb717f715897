//! Writes what the worker is told, and reads what it reports.

mod control_files;
pub mod events;
pub mod prompt;
mod result;

pub use control_files::{changed_control_files, write_control_files};
pub use result::read_result;
