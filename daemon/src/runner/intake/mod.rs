//! Polls each repository for new work, and for work that is no longer wanted.
//!
//! `poller` and `turns` decide when to poll. The other files are the `steps` of one [`poll::Poll`].

mod answer_cache;
mod bases;
mod commands;
mod conflicts;
mod issues;
mod notices;
mod own_pulls;
mod poll;
mod poller;
mod pulls;
mod questions;
mod read_ahead;
mod responses;
mod reviews;
mod revisions;
mod steps;
mod stray_commands;
#[cfg(test)]
mod tests;
mod turns;
mod why;

pub use poller::Intake;
