//! Files, processes and outbound HTTP. Nothing here knows about jobs.

pub mod beneath;
pub mod copy;
pub mod files;
pub mod host_proxy;
pub mod jwt;
pub mod outbound;
pub mod process;
pub mod silence;
