//! Makes the daemon do what the database says should be happening.

mod queue;
#[cfg(test)]
mod tests;
mod wait_reason;

pub use queue::Scheduler;
