//! Runs a service, such as a database, as the first process of that service's sandbox.
//!
//! In a pod the cluster starts the service, and the helper only says when it is ready.

mod listeners;
mod readiness;
mod seed;
mod sidecar;
mod supervisor;

pub use sidecar::await_readiness;
pub use supervisor::run;
