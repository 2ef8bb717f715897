//! The fuzz target for all that a download reads.

use std::{collections::HashSet, fs, io, os::unix::fs::symlink};

use super::{
    channel::Channel,
    download::{Download, Fetch},
    known::OUTPUT,
};

/// Takes any bytes for a reader's replies. Nothing may then be changed outside the two directories.
pub fn fuzz(bytes: &[u8]) {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().join("root");
    let outside = directory.path().join("outside");
    for path in [&outside, &root.join("workspace/.git"), &root.join(OUTPUT)] {
        fs::create_dir_all(path).unwrap();
    }
    symlink(&outside, root.join("workspace/a")).unwrap();

    let download = Download {
        root: &root,
        known_file: &root.join("known"),
        fetch: Fetch::Changes,
        max_bytes: 1 << 20,
        find_ignored: &|_, _| Ok(HashSet::new()),
    };
    download
        .run(Channel::new(io::Cursor::new(bytes.to_vec()), io::sink()))
        .ok();

    for untouched in [outside, root.join("workspace/.git")] {
        assert_eq!(fs::read_dir(untouched).unwrap().count(), 0);
    }
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
}
