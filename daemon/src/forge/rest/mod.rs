//! What the forges with a REST API share. Nothing here asks which forge it serves.
//!
//! A forge states how its API differs in a [`conventions::Conventions`] and in its
//! [`writes::RestForge`] methods. A request that only one forge takes is in that forge's folder.

// The HTTP client, which suits any API that speaks JSON.
pub mod account;
mod cache;
pub mod client;
pub mod conventions;
pub mod credential;
pub mod pace;
pub mod paging;
mod rate_limit;
pub mod reply;
#[cfg(test)]
pub mod test_server;

// The requests that are the same on each forge whose API is modelled on GitHub's.
pub mod description;
pub mod issues;
pub mod job_log;
pub mod json;
mod name_lists;
pub mod people;
pub mod pulls;
pub mod statuses;
pub mod uploads;
pub mod writer;
pub mod writes;
