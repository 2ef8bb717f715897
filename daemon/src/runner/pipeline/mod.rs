//! The stages that a job goes through. Each stage is a function of a [`context::RunContext`].
//!
//! | The job's state | Its stage |
//! |---|---|
//! | `preparing` | `prepare` makes the workspace, runs `setup`, and starts the agent's sandbox |
//! | `running` | `run` supervises the agent until it is dead |
//! | `inspecting` | `inspect` makes a plan of what the agent left, and `check` tests the plan |
//! | `inspecting` | Or `recheck` tests a change that an operator has moved to another base |
//! | `publishing` | `publish` makes the writes of an approved plan |

mod advance;
mod check;
mod checkout;
mod context;
mod inspect;
mod prepare;
mod publish;
mod recheck;
mod remarks;
mod run;
mod shell;
mod stage_error;
mod step;
#[cfg(test)]
mod tests;
mod trial;
mod upstream;

pub use advance::work_on;
pub use publish::LANDING_TIME;
pub use shell::{Operator, ShellEnd, ShellOf, ShellOutput, clear_shell, run_shell};
pub use step::CacheUse;
pub use trial::{PartOutcome, TrialEvent, TrialPart, try_the_base};
