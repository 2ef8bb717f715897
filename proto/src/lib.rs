//! `cordon.v1` and its client: all that the console and the daemon share.

mod client;
mod names;

pub use client::{Client, ConnectError, connect, cursor, list_jobs};

/// The generated messages and services.
#[allow(clippy::large_enum_variant, reason = "generated code")]
pub mod v1 {
    tonic::include_proto!("cordon.v1");
}

/// Goes up when `cordon.v1` gains something. Nothing is ever taken away.
pub const REVISION: u32 = 8;

/// The encoded schema, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
