//! Model calls: checks a worker's request, swaps the run's token for the key, and counts the reply.
//!
//! A model has an API and a provider. The API (`api/`) is the format of requests and replies. The
//! provider (`provider/`) is the server that answers them. The other files work with any pair.

mod access;
mod account;
mod api;
mod bill;
mod client;
mod day_book;
mod exchange;
mod mask;
mod provider;
mod worker_stream;

pub use access::{ModelAccess, answer};
pub use account::Funds;
#[cfg(any(test, fuzzing))]
pub use api::fuzz;
pub use client::{ModelClient, Providers};
pub use day_book::{DayBook, Spender};
pub use provider::{RefusalKind, SECRET_VARIABLES, Trial, list_models};
