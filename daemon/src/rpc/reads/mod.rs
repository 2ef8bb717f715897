//! Reads and searches the files of a job: its logs, its patch and a workspace in quarantine.

mod browse;
mod log;
mod patch;
mod preview;
mod search;
mod source;

pub use browse::browse;
pub use log::read_log;
pub use patch::read_patch;
pub use preview::preview;
pub use search::search;
