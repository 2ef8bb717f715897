//! What can be asked of a sandbox.
//!
//! These types cannot express host networking, privilege or an extra mount.

pub(super) mod cluster;
pub(super) mod confinement;
mod image;
pub(super) mod microvm;
mod service;
pub(super) mod spec;
pub mod variables;

pub use cluster::{Cluster, Namespace};
pub use confinement::{Backend, Confinement, GVISOR_LEAST_PIDS, Limits, Network, Reach, Sandbox};
pub use image::PinnedImage;
pub use microvm::{Accelerator, MicroVm};
pub use service::{Service, ServiceName};
pub use spec::{GitAccess, Harness, StepCommand, StepSpec};
