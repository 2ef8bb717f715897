//! Runs QEMU on the host, as the first process of the container that confines it.
//!
//! Both entry points take QEMU's command. Their exit kills QEMU.

mod qemu;
mod save;
mod watch;

pub use save::save;
pub use watch::watch;
