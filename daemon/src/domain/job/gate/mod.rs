//! What an operator is told about a job, and what the operator can decide.

mod cautions;
mod decisions;
pub mod triage;

pub use cautions::{RepoTraits, cautions, repo_cautions};
pub use decisions::{Decision, decisions, refusal_of};
