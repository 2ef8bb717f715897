//! Runs checks. Each gets a fresh checkout, which holds nothing of the worker's but a commit.

mod base_results;
mod one_check;
mod prove;
mod reproduce;
mod side_by_side;

pub use prove::{check_commit, run_checks};
pub use reproduce::{Reviewed, reproduce_findings, withhold_commands};
