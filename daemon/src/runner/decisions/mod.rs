//! Carries out what an operator asks for.

mod amend;
mod common;
mod current_plan;
mod edit;
mod error;
mod input;
mod jobs;
mod new_commit;
mod preview;
mod questions;
mod queue;
mod rebase;
mod replan;
mod shell;
mod stop_all;
mod submit;
#[cfg(test)]
mod tests;

pub use common::Decisions;
pub use error::DecisionError;
pub use shell::ShellRequest;
pub use stop_all::StopAll;
pub use submit::Submission;
