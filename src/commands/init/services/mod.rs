//! Suggests the services that a project's Compose files and CI workflows name.
//!
//! Those files are the repository's, and so are not trusted. [`find`] reads them, and [`choose`]
//! lets the operator decide. Only what the operator accepts becomes policy.

mod compose;
mod find;
mod offer;
mod pointers;
mod suggestion;
mod tables;
mod workflow;
mod yaml;

#[cfg(test)]
mod tests;

pub use find::find;
pub use offer::{Args, choose};
pub use tables::{Choice, sections};
