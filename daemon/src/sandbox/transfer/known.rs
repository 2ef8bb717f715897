//! The daemon's record of what a volume held at the end of the last transfer.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File, Metadata},
    io::{self, BufRead, BufReader},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

use cordon_helper::{
    transfer::FileKind,
    wire::{ReadWire, WriteWire},
};

/// The name of the workspace, in a volume and among its directories on the host.
pub const WORKSPACE: &str = "workspace";
/// The name of the output directory, in both those places.
pub const OUTPUT: &str = "output";

/// Each path of the volume, relative to its top. A directory comes before what it holds.
#[derive(Default)]
pub(super) struct Known(pub BTreeMap<PathBuf, Whereabouts>);

/// Whether the host has a path of the volume too.
#[derive(Clone, Copy)]
pub(super) enum Whereabouts {
    /// It has, unless the host's copy no longer has this stamp.
    Both(Content, Stamp),
    /// The host did not fetch it, as with the files that git ignores.
    OnlyInTheVolume(FileKind),
}

/// All that decides whether a path has changed in the volume. No timestamp does.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Content {
    pub kind: FileKind,
    pub mode: u32,
    pub size: u64,
    pub digest: [u8; 32],
}

/// The inode and the change time of a file on the host. A directory's time does not count.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp(u64, u64);

impl Stamp {
    /// Takes the stamp. `metadata` must not come from following a link.
    pub fn of(metadata: &Metadata) -> Self {
        if metadata.is_dir() {
            return Self(metadata.ino(), 0);
        }
        let seconds = (metadata.ctime() as u64).wrapping_mul(1_000_000_000);
        Self(
            metadata.ino(),
            seconds.wrapping_add(metadata.ctime_nsec() as u64),
        )
    }
}

impl Known {
    /// Reads the record. A volume that has had no transfer has none, and is empty.
    pub fn load(file: &Path) -> io::Result<Self> {
        let mut known = Self::default();
        if !file.exists() {
            return Ok(known);
        }

        let mut file = BufReader::new(File::open(file)?);
        while !file.fill_buf()?.is_empty() {
            let path = OsString::from_vec(file.byte_string(u16::MAX.into())?);
            let whereabouts = match file.array()? {
                [0] => Whereabouts::OnlyInTheVolume(FileKind::read_from(&mut file)?),
                _ => {
                    let content = Content {
                        kind: FileKind::read_from(&mut file)?,
                        mode: file.number()?,
                        size: file.number()?,
                        digest: file.array()?,
                    };
                    Whereabouts::Both(content, Stamp(file.number()?, file.number()?))
                }
            };
            known.0.insert(path.into(), whereabouts);
        }
        Ok(known)
    }

    /// Replaces the record in one step.
    pub fn save(&self, file: &Path) -> io::Result<()> {
        let mut bytes = Vec::new();
        for (path, whereabouts) in &self.0 {
            bytes.put_bytes(path.as_os_str().as_bytes())?;
            let (content, Stamp(inode, time)) = match *whereabouts {
                Whereabouts::Both(content, stamp) => (content, stamp),
                Whereabouts::OnlyInTheVolume(kind) => {
                    bytes.extend([0, kind as u8]);
                    continue;
                }
            };
            bytes.extend([1, content.kind as u8]);
            bytes.put_number(content.mode)?;
            bytes.put_number(content.size)?;
            bytes.extend(content.digest);
            bytes.put_number(inode)?;
            bytes.put_number(time)?;
        }

        let draft = file.with_extension("new");
        fs::write(&draft, bytes)?;
        fs::rename(draft, file)
    }

    /// Forgets a path, and all that is below it.
    pub fn forget(&mut self, path: &Path) {
        let later = self.0.range(path.to_owned()..).map(|(known, _)| known);
        let below: Vec<_> = later
            .take_while(|it| it.starts_with(path))
            .cloned()
            .collect();
        for path in below {
            self.0.remove(&path);
        }
    }
}
