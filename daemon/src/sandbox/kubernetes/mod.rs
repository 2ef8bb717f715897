//! Runs each step in a pod. The daemon needs nothing but the cluster's API server.
//!
//! `cordon_helper::pod` describes what runs in such a pod. Besides the steps' pods, there are two
//! beacons while any step runs, and one short-lived pod to survey each image.

mod access;
mod api_server;
mod beacons;
mod executor;
mod inspection;
mod line;
mod manifest;
mod pod;
mod pod_state;
mod pods;
mod policies;
mod sidecar;
mod slot;
mod start;
mod step_manifest;
mod step_pod;
mod survey;
#[cfg(test)]
mod tests;
mod unconfirmed;

pub use access::{Access, examine_access};
pub use executor::Kubernetes;
