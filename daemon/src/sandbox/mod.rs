//! Where workers run.
//!
//! The rest of the daemon sees an [`Executor`], which runs steps, and a [`Link`] to each step. No
//! socket type and no byte of the helper's protocol leaves this folder.

mod accounts;
mod ending;
mod environment;
mod executor;
mod executors;
#[cfg(test)]
pub mod fake;
mod helper_socket;
mod host;
mod installation;
mod jvm;
mod kubernetes;
mod link;
mod microvm;
mod oci;
mod service_ending;
mod terminal;
mod transfer;
mod volume;

pub use cordon_helper::{BYTES_PER_FILE, GATEWAY_PORT};
pub use ending::{Ending, HelperReport};
pub use executor::{Dead, Executor, HeldUp, Resource, SharedResources};
pub use executors::{Executors, KillReport};
pub use installation::{GUEST_PREFIX, SEED_PREFIX};
pub use kubernetes::{Access, examine_access};
pub use link::{Connections, Frame, LogStream};
pub use oci::{CONTROL, Engine, probe_command};
pub use service_ending::ServiceEnding;
pub use terminal::ShellInput;
pub use volume::{
    DIFF_FILE, JOB_FILE, PROMPT_FILE, RESULT_FILE, RunDirs, TEST_REPORT_FILE, Unreadable, Volume,
};
#[cfg(any(test, fuzzing))]
pub use {microvm::fuzz as fuzz_link, transfer::fuzz as fuzz_transfer};
