//! Reviews: their verdicts and findings, which revisions get one, and what is posted.

pub mod admission;
pub(super) mod finding;
pub mod mutation;
pub mod opinion;
pub mod report;
pub mod reproduction;

pub use finding::{Excerpt, Finding, Review, Verdict};
