//! What the helper and the daemon say to each other. Both compile this file.
//!
//! Numbers are big-endian.
//!
//! 1. The daemon sends two `u64`: how many bytes of log it has, and the milliseconds left to run.
//!    The first such greeting releases the worker.
//! 2. The helper sends a `u64`: the offset that it continues from.
//! 3. The helper sends frames: a `u32` length, then that many bytes of log.
//! 4. A length of zero ends the log. One byte follows: one of the `END_` values.
//! 5. The daemon sends one byte when the log is stored.

/// The daemon's socket, in the helper's working directory.
pub const SOCKET: &str = "log.sock";
pub const GATEWAY_SOCKET: &str = "gateway.sock";
/// In an environment variable, the helper replaces this with the address that leads to the gateway.
pub const GATEWAY_ADDRESS: &str = "{cordon-gateway}";
/// In a container. On the host, runs share the loopback interface, so each takes any free port.
pub const GATEWAY_PORT: u16 = 8787;
/// As its first argument, this makes the helper the doctor's probe.
pub const PROBE: &str = "--probe";
pub const MAX_FRAME: usize = 64 << 10;
/// The helper's exit status when it stopped the worker at its deadline.
pub const EXIT_TIMED_OUT: i32 = 124;
/// The helper's exit status when it failed itself.
pub const EXIT_BROKEN: i32 = 125;

pub const END_EXITED: u8 = 0;
pub const END_TIMED_OUT: u8 = 1;
pub const END_NOT_STARTED: u8 = 2;
pub const END_DISK: u8 = 3;
pub const END_FILES: u8 = 4;
/// The worker failed, and had been refused a process.
pub const END_PROCESSES: u8 = 5;

/// Tells a container's helper how many bytes the worker may keep on disk. The worker does not get it.
pub const DISK_VARIABLE: &str = "CORDON_HELPER_DISK";
/// That limit allows one file for each so many bytes.
pub const BYTES_PER_FILE: u64 = 8 << 10;
