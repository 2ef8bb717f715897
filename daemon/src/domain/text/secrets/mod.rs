//! Finds secrets: those with a known shape, and those that Cordon holds, also when encoded.

mod held;
pub(in crate::domain) mod scanner;
mod shapes;

pub use scanner::{LONGEST, Scanner};

#[cfg(test)]
mod corpus;
#[cfg(test)]
mod tests;
