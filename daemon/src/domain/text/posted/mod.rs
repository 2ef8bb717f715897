//! Makes outside text safe to post.
//!
//! The result mentions nobody, closes nothing, loads nothing and holds none of Cordon's markers.
//! Every change is visible, so the gate shows the text as it will be read.

mod defuse;
mod forms;
mod markdown;

pub use forms::{code, inline, one_line, plain, quoted};

#[cfg(test)]
mod tests;
