//! The stage that makes the writes of an approved plan, each exactly once.

mod last_checks;
mod publisher;
mod stage;

pub use publisher::LANDING_TIME;
pub use stage::publish;
