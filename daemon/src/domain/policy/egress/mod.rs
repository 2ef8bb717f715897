//! Which destinations a worker may reach through the proxy.

mod address;
mod destination;
pub(in crate::domain) mod rule;
mod sets;

pub use destination::Destination;
pub use rule::{BadRule, Rule, may_reach};
pub use sets::SETS;

#[cfg(test)]
mod tests;
