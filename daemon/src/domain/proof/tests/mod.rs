//! Tests of the rules for a proof. They need no sandbox.

mod reports;
mod splitting;
mod verdicts;
