//! Runs one step: the agent, or a command of the operator's. The stages share this.

mod agent_failure;
mod cached_setup;
mod command;
mod follow;
mod gateway_session;
mod log;
mod log_end;
mod services;
mod start;
mod supervise_step;

pub use agent_failure::agent_failure;
pub use cached_setup::{CacheUse, run_cached_setup};
pub use command::{Ran, run_command};
pub use log_end::end_of_log;
pub use services::ServiceFailure;
pub use start::{Started, get_ready, kill_if_it_has_services, start_ahead, start_step, upload};
pub use supervise_step::{StepOutcome, download, supervise_step};
