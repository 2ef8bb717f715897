//! The file format in which the daemon notes one fact about each path of a workspace.
//!
//! Each entry is a label and then a path. Both end with a NUL, which no path can contain.

use std::{ffi::OsStr, fs, io, os::unix::ffi::OsStrExt, path::Path};

/// A record that is being built in memory.
#[derive(Default)]
pub(super) struct Record(Vec<u8>);

impl Record {
    /// Appends an entry. `label` may be empty, and must contain no NUL.
    pub fn push(&mut self, label: &str, path: &Path) {
        self.0.extend(label.as_bytes());
        self.0.push(0);
        self.0.extend(path.as_os_str().as_bytes());
        self.0.push(0);
    }

    /// Replaces the content of `file` with the entries.
    pub fn write_to(self, file: &Path) -> io::Result<()> {
        fs::write(file, self.0)
    }
}

/// Returns the label and the path of each entry in the bytes that a [`Record`] wrote.
pub(super) fn entries(record: &[u8]) -> impl Iterator<Item = (&[u8], &Path)> {
    let mut fields = record.split(|&byte| byte == 0);
    std::iter::from_fn(move || {
        let label = fields.next()?;
        let path = Path::new(OsStr::from_bytes(fields.next()?));
        Some((label, path))
    })
}
