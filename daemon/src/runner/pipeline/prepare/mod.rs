//! The first stage of a run: it makes the workspace and the prompt, and starts the sandbox.

mod attachments;
mod base;
mod briefing;
mod compare;
mod earlier_work;
mod merge;
mod request;
mod setup;
mod stage;

pub use base::pin_base;
pub use briefing::{brief_for_a_second_opinion, pull_request_template};
pub use compare::compare;
pub use setup::{SetupOutcome, run_setup};
pub use stage::{fill_workspace, prepare};
