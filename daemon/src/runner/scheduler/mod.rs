//! Makes the daemon do what the database says should be happening.

mod agent_spec;
mod queue;
#[cfg(test)]
mod tests;
mod wait_reason;

pub use queue::Scheduler;
