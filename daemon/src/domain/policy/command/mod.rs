//! What people ask of Cordon on a pull request, and what a revision is told.

mod head;
mod parse;
mod revise;

pub use head::check_head;
#[cfg(any(test, fuzzing))]
pub use parse::kind_of;
pub use parse::{Command, CommandKind, commands};
pub use revise::{RevisePolicy, check_key, revision, withdrawal};
