//! Makes the plans of a fix, a revision and an investigation.

mod change;
mod conventions;
mod investigation;
mod texts;

pub use conventions::{CloseIssue, Conventions};
pub use investigation::Analysis;
pub use texts::{Texts, commit_message, with_notes_of};
