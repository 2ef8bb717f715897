//! Finds and mounts a guest's disks.

use std::{
    ffi::c_ulong,
    fs, io,
    path::{Path, PathBuf},
};

use cordon_helper::microvm::disk;

use super::system::{self, flag};

/// Returns the device of the disk with this name, which is the disk's serial number.
pub fn device(name: &str) -> io::Result<PathBuf> {
    for found in fs::read_dir("/sys/block")?.flatten() {
        if fs::read(found.path().join("serial")).is_ok_and(|serial| serial == name.as_bytes()) {
            return Ok(Path::new("/dev").join(found.file_name()));
        }
    }
    Err(io::Error::other(format!("the guest has no disk `{name}`")))
}

/// Mounts a disk that the guest only reads.
pub fn mount_read_only(name: &str) -> io::Result<()> {
    mount(name, flag::READ_ONLY, "")
}

/// Mounts a disk that the guest writes. Its unused parts stay holes in the host's file.
pub fn mount_writable(name: &str) -> io::Result<()> {
    mount(name, 0, "noinit_itable")
}

fn mount(name: &str, flags: c_ulong, options: &str) -> io::Result<()> {
    let target = disk::path(name);
    fs::create_dir_all(&target)?;

    let device = device(name)?;
    let flags = flags | flag::NO_ACCESS_TIMES;
    system::mount(&device.to_string_lossy(), &target, "ext4", flags, options)
}
