//! What an operator is told about a job, and what the operator can decide.

mod cautions;
mod decisions;

pub use cautions::cautions;
pub use decisions::{Decision, decisions, refusal_of};
