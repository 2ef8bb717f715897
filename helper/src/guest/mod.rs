//! The init of a microVM's guest. It does what an engine does for a container.
//!
//! Nothing here protects the host. With `docker = true` a worker is root in the guest, and can
//! replace all of it. The monitor and the daemon keep every promise from outside.

mod boot;
mod cgroups;
mod confine;
mod disks;
mod docker;
mod init;
mod reaper;
mod step;
mod system;

pub use confine::{CONFINE, confine};
pub use init::run;
