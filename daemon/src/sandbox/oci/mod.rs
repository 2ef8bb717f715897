//! Runs steps in containers, through the Docker API. Podman speaks that API too.

mod build;
mod confined_host;
pub(super) mod container;
pub(super) mod containers;
pub(super) mod engine;
pub(super) mod engine_info;
mod executor;
pub(super) mod image_accounts;
pub(super) mod image_reader;
mod images;
mod inspection;
pub(super) mod known_images;
mod lifecycle;
mod podman;
mod query;
mod relay;
pub(super) mod service_container;
mod service_image;
pub(super) mod service_needs;
pub(super) mod worker_container;

pub use engine::Engine;
pub use executor::Oci;
pub use worker_container::{CONTROL, probe_command};
