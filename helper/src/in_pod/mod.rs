//! Cordon's own programs in a Kubernetes pod. `cordon_helper::pod` says how they work together.

mod beacon;
mod image;
mod keeper;
mod worker;

pub use beacon::{idle, reach, shine};
pub use image::{seed, survey};
pub use keeper::{attach, keep};
pub use worker::work;
