//! Reads and checks the operator's config, which is the only source of policy.
//!
//! Start at [`Config::load`]. Each table of the file has a module of its own. A repository can
//! override four of those tables, so their modules work in two steps: `read` lays a table's keys
//! over the keys that it inherits, and `resolve` applies the defaults.

// The file as a whole.
mod forecast;
mod kubernetes;
mod load;
mod locate;
mod people;
mod schema;

// The tables that a repository inherits or chooses from.
mod github;
mod microvm;
mod model;
mod model_address;
mod model_budget;
mod model_headers;
mod model_server;
mod preset;
mod route;
mod sandbox;
mod worker;

// One repository.
mod address;
mod commits;
mod repo;
mod repo_tables;
mod review_filter;
mod reviewer;
mod rules;
mod service;
mod source;
mod step_commands;
mod summary;
mod workflow;

// What every table is read with.
mod error;
mod proof;
mod reader;
mod secret;
mod values;
mod variables;

#[cfg(test)]
mod executor_tests;
#[cfg(test)]
mod tests;

pub use address::Address;
pub use commits::Commits;
pub use error::ConfigError;
pub(crate) use forecast::MAX_SOCKET_PATH;
pub use github::{
    DEFAULT_TOKEN_VARIABLE, Dialect, ForgeApi, GITHUB_API_URL, Identity, ghe_com_api,
};
#[cfg(any(test, fuzzing))]
pub(crate) use load::fuzz;
pub use load::{Config, Notify};
pub use locate::{SYSTEM_FILE, default_engine, default_file, find_socket, find_state, own_file};
pub use model::{Model, OpenAiApi};
pub use model_address::{Api, Provider, base_url, model_url};
pub use model_headers::HeaderText;
pub use model_server::{KeyHeader, Login, ModelServer};
pub use people::{People, Role};
pub use preset::Preset;
pub use repo::Repo;
pub use route::{Auth, CredentialRoute};
pub use schema::schema;
pub use secret::{CREDENTIALS, Secret};
pub use source::Source;
pub use values::{expand_home, is_protected_url};
pub use worker::Worker;
pub use workflow::Workflow;

pub use crate::domain::sandbox::variables::{service_variable_problem, variable_problem};
