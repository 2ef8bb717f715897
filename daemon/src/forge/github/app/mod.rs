//! Acts as a GitHub App, which mints a short-lived token for each piece of work.

pub mod credentials;
pub mod installation;
pub mod permissions;
