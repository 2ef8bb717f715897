//! The `cordon.v1` API and its client, which is all that the console and the daemon share.

mod accessors;
mod client;
pub mod v1;
mod values;

pub use client::{Client, ConnectError, REVISION, connect, cursor, list_jobs};
pub use values::{JobKind, NodeKind, Outcome, ProofVerdict, Reason, Verdict};

/// The encoded schema, which the daemon serves for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
