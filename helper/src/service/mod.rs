//! Runs a service, such as a database, as the first process of that service's sandbox.

mod listeners;
mod readiness;
mod seed;
mod supervisor;

pub use supervisor::run;
