//! Builds the worker's prompt: trusted text first, and then outside text in fences.

mod common;
mod fences;
mod review;
mod task;

pub use common::{Attached, Policy};
pub use review::{UnderReview, review, second_opinion};
pub use task::{Background, Round, task};
