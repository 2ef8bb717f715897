//! Writes what the worker is told, and reads what it reports.

mod control_files;
mod ending;
pub mod events;
pub mod prompt;
mod result;

pub use control_files::{changed_control_files, write_control_files};
pub use ending::final_error;
pub use result::read_result;
