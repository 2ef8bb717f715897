//! Whether the tests show that a change is a fix.
//!
//! `split` parts a change into its tests and its code. The checks then run `verify` on mixes of
//! those parts and the base, and `judge` turns their outcomes into a `Proof`.

pub(super) mod judge;
mod manifest;
pub(super) mod outcome;
pub(super) mod record;
pub(super) mod report;
mod signs;
pub(super) mod split;
mod test_paths;
mod wording;

pub use outcome::{Outcome, Outcomes, StepFailure, Tree};
pub use record::Proof;
pub use report::{MAX_REPORT_BYTES, Report};
pub use split::{FileChange, Split};
pub use test_paths::TestPaths;

#[cfg(test)]
mod tests;
