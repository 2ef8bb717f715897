//! Opens paths below a directory one name at a time, so that no link is ever followed.
//!
//! This holds even while a worker is changing that directory.

use std::{io, os::fd::OwnedFd, path::Path};

use rustix::fs::{Mode, OFlags, open, openat};

/// The flags that open a file for reading, and neither follow a link nor wait at a pipe.
pub const READING: OFlags = OFlags::RDONLY
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::CLOEXEC);

/// Opens the directory that `path` is in, one name at a time. Returns it, and the last name.
pub fn open_parent<'a>(root: &Path, path: &'a [u8]) -> io::Result<(OwnedFd, &'a [u8])> {
    let mut names: Vec<&[u8]> = path
        .split(|&byte| byte == b'/')
        .filter(|name| !name.is_empty())
        .collect();
    if names.iter().any(|name| name == b"..") {
        return Err(io::Error::other("it has `..` in it"));
    }
    let last = names.pop().unwrap_or(b".");

    let mut parent = open(root, READING | OFlags::DIRECTORY, Mode::empty())?;
    for name in names {
        parent = open_directory(&parent, name)?;
    }
    Ok((parent, last))
}

/// Opens the directory `name` in `parent`.
pub fn open_directory(parent: &OwnedFd, name: &[u8]) -> io::Result<OwnedFd> {
    Ok(openat(
        parent,
        name,
        READING | OFlags::DIRECTORY,
        Mode::empty(),
    )?)
}
