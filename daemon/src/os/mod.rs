//! Files, processes and outbound HTTP. Nothing here knows about jobs.

pub mod files;
pub mod outbound;
pub mod process;
