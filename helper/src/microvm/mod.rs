//! What the three parties to a microVM agree on: the daemon, the monitor and the guest's init.
//!
//! The monitor is the helper's program, on the host. It starts QEMU, and outlives the daemon. The
//! guest's init is the same program. One serial port joins those two, and a [link](crate::link) divides
//! it into streams. The monitor connects each stream to a socket of the daemon's. So a helper in the
//! guest speaks with the daemon exactly as it would from a container.
//!
//! A guest is booted once and saved. Each step restores it, and then this happens:
//!
//! 1. The guest repeats the byte [`WAITING`].
//! 2. The monitor sends the time as a `u64` of nanoseconds, and [`SEED_BYTES`] random bytes.
//! 3. The guest sends the byte [`BEGUN`]. From here on, the port carries the link's frames.
//! 4. The guest opens a stream for files. The daemon [transfers](crate::transfer) a [`Plan`].
//! 5. The guest opens another such stream, for the files of its volume.

mod plan;

pub use plan::{DockerPlan, Mount, Plan, Purpose, SandboxPlan};

/// The first argument that makes the helper a guest's init.
pub const GUEST: &str = "--guest";
/// The first argument that makes the helper a monitor, which restores a guest and watches it.
pub const MONITOR: &str = "--monitor";
/// The first argument that makes the helper boot a guest and save it.
pub const SAVE: &str = "--save";

/// What a guest repeats until it is told the time.
pub const WAITING: u8 = 0xc0;
/// What a guest sends before its first frame.
pub const BEGUN: u8 = 0xc1;
/// How many random bytes a restored guest gets. All copies would otherwise make the same keys.
pub const SEED_BYTES: usize = 64;

/// The name of the daemon's socket for files, in the monitor's working directory.
pub const FILES_SOCKET: &str = "files.sock";
/// The file in the monitor's working directory that starts the deadline. It holds milliseconds.
pub const TIME_FILE: &str = "time";
/// The file in the monitor's working directory that asks for the guest to be stopped.
pub const STOP_FILE: &str = "stop";

/// Where the monitor has the socket of QEMU's serial port.
pub const PORT_SOCKET: &str = "/tmp/port.sock";
/// Where the monitor finds the saved guest.
pub const SAVED_GUEST: &str = "/vm/saved";
/// The directory in which the monitor finds the sockets of each service, by its sandbox's number.
pub const SERVICE_LINKS: &str = "/vm/services";
/// The only directory of the host's that the monitor can write to.
pub const REPORTS: &str = "/vm/reports";
/// The report that has the start of what QEMU printed.
pub const ERRORS_REPORT: &str = "errors";
/// The report that has a guest which was just saved.
pub const SAVED_REPORT: &str = "saved";

/// The directory of the initramfs that has kernel modules. They are loaded in the order of their
/// names, and before the guest is saved.
pub const MODULES: &str = "modules";
/// The directory with the modules that are loaded after a guest is restored, since they read the
/// sizes of its disks.
pub const LATE_MODULES: &str = "late-modules";

/// The directory in a guest that takes the plan, and the files that come with it.
pub const STAGE: &str = "/stage";
/// The name of the plan in that directory.
pub const PLAN_FILE: &str = "plan";

/// The names of a guest's disks. A guest mounts each at `/disks/NAME`.
pub mod disk {
    /// The workspace and the output, or an image that is being built.
    pub const VOLUME: &str = "volume";
    /// The control files.
    pub const CONTROL: &str = "control";
    /// The workspace's `.git`, unless the worker may write that.
    pub const GIT: &str = "git";
    /// The data of the guest's Docker daemon.
    pub const DOCKER: &str = "docker";
    /// The archive of the images that this daemon loads. It is not mounted.
    pub const DOCKER_IMAGES: &str = "docker-images";

    /// Returns the name of the disk with the image of a sandbox.
    pub fn image(sandbox: usize) -> String {
        format!("image-{sandbox}")
    }

    /// Returns the path at which a guest mounts a disk.
    pub fn path(name: &str) -> String {
        format!("/disks/{name}")
    }
}

/// The number of the worker's sandbox in a guest. The services' sandboxes follow it.
pub const WORKER: usize = 0;
