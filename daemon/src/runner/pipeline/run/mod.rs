//! Runs steps: the agent in its own stage, and the operator's commands within other stages.

mod agent;
mod gateway_session;
mod log;
mod step_command;
mod supervise_step;

pub use agent::supervise_agent;
pub use step_command::run_command;
pub use supervise_step::start_step;
