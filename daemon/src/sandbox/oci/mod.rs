//! Runs steps in containers, through the Docker API. Podman speaks that API too.

mod build;
mod confined_host;
mod container;
mod engine;
mod engine_info;
mod executor;
mod image_accounts;
mod image_reader;
mod images;
mod inspection;
mod known_images;
mod lifecycle;
mod podman;
mod query;
mod relay;
mod service_container;
mod service_image;
mod worker_container;

pub use engine::Engine;
pub use executor::Oci;
pub use worker_container::{CONTROL, probe_command};
