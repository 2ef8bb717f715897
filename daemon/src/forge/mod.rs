//! The forges, where requests come from and results go.
//!
//! A forge reports facts and makes writes. It decides nothing. Each forge has a folder that
//! implements [`Forge`], and an arm in [`Accounts::connect`]. The forges that have a REST API
//! share `rest`, and no forge imports another.

mod accounts;
pub mod branch;
mod error;
mod gitea;
mod github;
mod ledger;
pub mod lfs;
mod local;
mod repository;
mod rest;
mod traits;
pub mod uploads;

pub use accounts::Accounts;
pub use error::{Error, Result};
pub use ledger::Ledger;
pub use repository::Repository;
pub use traits::{Forge, Tracker};
