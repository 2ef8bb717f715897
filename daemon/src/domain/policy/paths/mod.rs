//! Which paths a change may touch, and where a symbolic link leads.

mod links;
pub(in crate::domain) mod patterns;

pub use links::escapes;
pub use patterns::Patterns;
