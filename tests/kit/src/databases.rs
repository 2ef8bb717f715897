//! Images of the real PostgreSQL and the real Redis, and of a worker that can talk to both.
//!
//! The scripts in `tests/kit/databases` make them from Debian's packages on first use.

use std::{process::Command, sync::LazyLock};

use crate::run;

/// The id of an image of PostgreSQL. Like the official image, it needs `POSTGRES_PASSWORD`.
pub static POSTGRES: LazyLock<String> = LazyLock::new(|| image("postgres"));

/// The id of an image of Redis.
pub static REDIS: LazyLock<String> = LazyLock::new(|| image("redis"));

/// The id of an image with git, Python, pytest, and Python's clients for both databases.
pub static PYTHON: LazyLock<String> = LazyLock::new(|| image("python"));

/// The id of an image with Docker's daemon, Compose, BusyBox, and a Python with Testcontainers.
pub static DOCKER: LazyLock<String> = LazyLock::new(|| image("docker"));

fn image(name: &str) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/databases/image.sh");
    run(Command::new("sh").args([script, name]))
}
