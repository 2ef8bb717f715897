//! Makes the plans of a fix, a revision, an investigation and a question.

mod change;
mod conventions;
mod investigation;
mod provenance;
mod question;
mod replies;
mod texts;

pub use conventions::{CloseIssue, Conventions};
pub use investigation::Analysis;
pub use provenance::is_by_a_cordon;
pub use question::question_marker;
pub use replies::replies;
pub use texts::{Texts, commit_message, with_notes_of};
