//! A program that runs beside a step, such as a database.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{image::PinnedImage, variables::Variables};

/// The most characters in a service's name.
const MAX_NAME: usize = 32;

/// One `[[repo.service]]`. Each step gets a fresh one, which is confined like the worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub name: ServiceName,
    pub image: PinnedImage,
    /// What replaces the image's `ENTRYPOINT`.
    pub entrypoint: Option<Vec<String>>,
    /// What replaces the image's `CMD`.
    pub command: Option<Vec<String>>,
    pub env: Variables,
    /// The command that succeeds, inside the service, once the service is ready.
    pub ready: Option<Vec<String>>,
    pub ready_timeout: Duration,
    /// The service's part of the sandbox's memory.
    pub memory_bytes: u64,
    /// The service's part of the sandbox's disk.
    pub disk_bytes: u64,
    /// The directories that it can write, besides those that its image declares.
    pub writable: Vec<String>,
    /// `setup` gets such a service too.
    pub in_setup: bool,
}

/// The name of a service. It is safe in the name of a file, of a container and of a host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ServiceName(String);

/// The error for text that cannot name a service.
#[derive(Debug, thiserror::Error)]
#[error(
    "must start with a letter, and have at most {MAX_NAME} lower-case letters, digits, `-` and `_`"
)]
pub struct BadServiceName;

impl TryFrom<String> for ServiceName {
    type Error = BadServiceName;

    fn try_from(name: String) -> Result<Self, BadServiceName> {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        let starts_well = name.starts_with(|c: char| c.is_ascii_lowercase());
        if starts_well && name.len() <= MAX_NAME && name.chars().all(is_allowed) {
            return Ok(Self(name));
        }
        Err(BadServiceName)
    }
}

impl std::str::FromStr for ServiceName {
    type Err = BadServiceName;

    fn from_str(name: &str) -> Result<Self, BadServiceName> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
