//! Runs one step: the agent, or a command of the operator's. The stages share this.

mod agent_failure;
mod command;
mod gateway_session;
mod log;
mod log_end;
mod supervise_step;

pub use agent_failure::agent_failure;
pub use command::run_command;
pub use log_end::end_of_log;
pub use supervise_step::{StepOutcome, start_step, supervise_step};
