//! Reviews: their verdicts and findings, which revisions get one, and what is posted.

pub mod admission;
pub mod filter;
pub(super) mod finding;
pub mod mutation;
pub mod opinion;
pub mod report;
pub mod reproduction;
pub mod suggestion;

pub use finding::{Excerpt, Finding, Review, Verdict};
