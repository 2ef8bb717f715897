//! The protocol between a sandbox's helper and the daemon.
//!
//! The helper dials the daemon, and dials again whenever the connection breaks. Numbers are
//! big-endian. One connection goes like this:
//!
//! 1. The helper says hello: the byte [`VERSION`], and then its [`Key`].
//! 2. The daemon sends two `u64`: the number of bytes of log that it has, and the milliseconds
//!    that the worker may run. The first such greeting releases the worker.
//! 3. The helper sends a `u64`: the offset in the log that it continues from.
//! 4. The helper sends frames. A frame is a `u32` length, and then that many bytes of log.
//! 5. A length of zero ends the log. One byte follows, which is a [`Report`].
//! 6. The daemon sends one byte when it has stored the log.
//!
//! The worker has the helper's user id, so it can dial the daemon too. The key tells them apart.
//! The first hello comes before the worker exists. The daemon stores the digest of its key, and
//! from then on answers only a hello with that key.
//!
//! A sandbox outlives an upgrade of the daemon. The helper of version 1 sends no hello, and starts
//! at step 2.
//!
//! Each of a step's services has a helper too, which [`services`] describes. The helper of an
//! operator's shell has one more connection, which [`terminal`] describes.
//!
//! In a [microVM](microvm) and in a [pod], all these connections share one [link].

pub mod link;
pub mod lock;
pub mod microvm;
pub mod pod;
pub mod services;
pub mod terminal;
pub mod transfer;
pub mod wire;

use std::ffi::OsStr;

/// The version of the protocol that is described above.
pub const VERSION: u8 = 2;

/// Random bytes that the helper makes up, and that the worker cannot read.
pub type Key = [u8; 32];

/// The most bytes of log in one frame.
pub const MAX_FRAME: usize = 64 << 10;

/// The name of the daemon's socket for the log, in the helper's working directory.
pub const LOG_SOCKET: &str = "log.sock";

/// The name of the gateway's socket, in the helper's working directory.
pub const GATEWAY_SOCKET: &str = "gateway.sock";

/// A placeholder in environment variables. The helper replaces it with the gateway's address.
pub const GATEWAY_ADDRESS: &str = "{cordon-gateway}";

/// The loopback port that leads to the gateway in a sandbox. On the host, any free port does.
pub const GATEWAY_PORT: u16 = 8787;

/// The variable that holds the disk limit in bytes. The worker does not inherit it.
pub const DISK_VARIABLE: &str = "CORDON_HELPER_DISK";

/// The variable that is set if the worker may write `.git`, which then counts against the disk
/// limit. The worker does not inherit it.
pub const SCRATCH_VARIABLE: &str = "CORDON_HELPER_SCRATCH";

/// The variable that is set if a guest's init ends the step's services, so that the worker's helper
/// need not. The worker does not inherit it.
pub const GUEST_VARIABLE: &str = "CORDON_HELPER_GUEST";

/// The disk limit allows one file for each so many bytes.
pub const BYTES_PER_FILE: u64 = 8 << 10;

/// The first argument that makes the helper act as the probe of `cordon doctor`.
pub const PROBE: &str = "--probe";

/// The helper's exit status after it stopped the worker at its deadline, or a service after its
/// step.
pub const EXIT_TIMED_OUT: i32 = 124;

/// The helper's exit status after it failed itself.
pub const EXIT_BROKEN: i32 = 125;

/// Where the helper runs. The daemon passes this as the helper's first argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The helper is the first process of a sandbox. Every other process there is the worker's.
    InSandbox,
    /// The helper shares the host with other programs. Only its descendants are the worker's.
    OnHost,
}

impl Role {
    /// Returns the command-line argument that names this role.
    pub fn argument(self) -> &'static str {
        match self {
            Self::InSandbox => "--in-sandbox",
            Self::OnHost => "--on-host",
        }
    }

    /// Returns the role that `argument` names, if it names one.
    pub fn from_argument(argument: &OsStr) -> Option<Self> {
        let roles = [Self::InSandbox, Self::OnHost];
        roles.into_iter().find(|role| argument == role.argument())
    }
}

/// What the helper says about the worker's end. It is the last byte of the log's stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Report {
    /// The worker ended by itself. The helper's own exit status is the worker's.
    Exited = 0,
    /// The helper stopped the worker at its deadline.
    TimedOut = 1,
    /// The worker's command could not be started.
    NotStarted = 2,
    /// The worker kept more bytes on disk than its limit allows.
    OutOfDisk = 3,
    /// The worker kept more files than its disk limit allows.
    OutOfFiles = 4,
    /// The worker failed, and the sandbox had met its process limit.
    OutOfProcesses = 5,
    /// A service is ready. Its log goes on in a new connection.
    Ready = 6,
    /// A service was not ready in time.
    NeverReady = 7,
    /// The helper stopped a service, because the service's step had ended.
    StepEnded = 8,
    /// The worker or the service failed, and the kernel had killed a process for lack of memory.
    OutOfMemory = 9,
}

impl Report {
    /// Returns the report that `byte` stands for, if it stands for one.
    pub fn from_byte(byte: u8) -> Option<Self> {
        let reports = [
            Self::Exited,
            Self::TimedOut,
            Self::NotStarted,
            Self::OutOfDisk,
            Self::OutOfFiles,
            Self::OutOfProcesses,
            Self::Ready,
            Self::NeverReady,
            Self::StepEnded,
            Self::OutOfMemory,
        ];
        reports.into_iter().find(|report| *report as u8 == byte)
    }
}
