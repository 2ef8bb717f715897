//! Runs steps in containers, through the Docker API. Podman speaks that API too.

mod build;
mod confined_host;
mod container;
mod engine;
mod engine_info;
mod executor;
mod image_accounts;
mod images;
mod inspection;
mod podman;
mod query;

pub use container::{CONTROL, probe_command};
pub use engine::Engine;
pub use executor::Oci;
