//! The work that belongs to no job: cleaning up, watching the host, and notifying the operator.

pub mod audit_head;
mod host_monitor;
mod notifications;
mod notifier;
pub mod reboot;
mod retention;
pub mod spares;
mod sweeper;

pub use host_monitor::HostMonitor;
pub use notifier::Notifier;
pub use retention::{Garbage, Retention};
pub use sweeper::Sweeper;
