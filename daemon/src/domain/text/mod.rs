//! Handles text from outside: what may be posted, what is hidden, and what is secret.

pub mod hidden;
pub mod posted;
pub mod printable;
pub mod secrets;
pub mod shorten;
pub mod untrusted;
pub mod words;
