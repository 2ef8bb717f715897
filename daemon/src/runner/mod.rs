//! Takes jobs from the forge back to the forge. No other folder changes a job's state.
//!
//! The database says what should be happening, and the scheduler makes it so. Start-up runs the
//! same loops as any other moment, so there is next to no code for recovery.
//!
//! | Part | What it does |
//! |---|---|
//! | `intake` | Polls the forges, and makes jobs |
//! | `scheduler` | Gives each free slot a job, and each moving job a task |
//! | `pipeline` | Is what such a task runs: prepare, run, inspect, check and publish |
//! | `decisions` | Carries out what an operator asks for |
//! | `upkeep` | Cleans up, watches the host, and notifies |
//! | `shared` | Holds what several parts use |

mod decisions;
mod intake;
mod pipeline;
#[cfg(test)]
pub mod rig;
mod scheduler;
mod shared;
mod upkeep;
mod wiring;

pub use decisions::{DecisionError, ShellRequest, Submission};
pub use pipeline::{
    CacheUse, Operator, PartOutcome, ShellOutput, TrialEvent, TrialPart, try_the_base,
};
pub use shared::{Repo, question::plan_of_question};
pub use upkeep::Garbage;
pub use wiring::Runner;
