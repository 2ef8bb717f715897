//! Sends a volume what has changed in its directories on the host since the last transfer.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use anyhow::Result;
use cordon_helper::transfer::{FileKind, FileRecord, Order};

use super::{
    channel::Channel,
    host_tree::Hashing,
    known::{Content, Known, OUTPUT, Stamp, WORKSPACE, Whereabouts},
};
use crate::os::files::Owner;

/// One upload.
pub struct Upload {
    /// The directory on the host that has the workspace and the output. Nothing runs in it.
    pub root: PathBuf,
    /// The file with the record of the last transfer.
    pub known_file: PathBuf,
    /// The user who owns the files in the volume.
    pub owner: Owner,
    /// The workspace's `.git` is a scratch repository. It is sent once, and never read back.
    pub has_scratch_git: bool,
}

impl Upload {
    /// Carries the upload out, to the end of the transfer.
    pub fn run(&self, mut channel: Channel) -> Result<()> {
        let mut known = Known::load(&self.known_file)?;
        let is_the_first = known.0.is_empty();
        let git = Path::new(WORKSPACE).join(".git");
        let on_the_host = self.walk(&[WORKSPACE.as_ref(), OUTPUT.as_ref()], Some(&git))?;

        // Removals come first, so that none leads through a link that is new.
        let is_gone = |(path, whereabouts): (&PathBuf, &Whereabouts)| match whereabouts {
            Whereabouts::Both(..) => (!on_the_host.contains_key(path)).then(|| path.clone()),
            Whereabouts::OnlyInTheVolume(_) => None,
        };
        for path in known.0.iter().filter_map(is_gone).collect::<Vec<_>>() {
            if known.0.contains_key(&path) {
                channel.send(&Order::Remove(path.as_os_str().as_bytes().into()))?;
                known.forget(&path);
            }
        }

        for (path, metadata) in on_the_host {
            let stamp = Stamp::of(&metadata);
            if !matches!(known.0.get(&path), Some(Whereabouts::Both(_, old)) if *old == stamp) {
                let content = self.send(&mut channel, &path, &path, &metadata)?;
                known.0.insert(path, Whereabouts::Both(content, stamp));
            }
        }
        if is_the_first && self.has_scratch_git {
            for (path, metadata) in self.walk(&[&git], None)? {
                self.send(&mut channel, &path, &path, &metadata)?;
            }
        } else if is_the_first {
            // A read-only workspace must already have the place where the shadow is mounted.
            let metadata = fs::metadata(self.root.join(&git))?;
            self.send(&mut channel, &git, &git, &metadata)?;
        }

        channel.finish()?;
        Ok(known.save(&self.known_file)?)
    }

    /// Sends a copy of the directory `source`, below the root, to `target`. It is never read back.
    pub fn copy(&self, channel: &mut Channel, source: &Path, target: &Path) -> Result<()> {
        for (path, metadata) in self.walk(&[source], None)? {
            let name: PathBuf = target.iter().chain(path.strip_prefix(source)?).collect();
            self.send(channel, &path, &name, &metadata)?;
        }
        Ok(())
    }

    /// Sends a file that the host does not have, and that only the volume's user can read.
    pub fn add(&self, channel: &mut Channel, name: &str, content: &[u8]) -> io::Result<()> {
        let record = FileRecord {
            kind: FileKind::File,
            mode: 0o400,
            uid: self.owner.uid,
            gid: self.owner.gid,
            modified: 0,
            path: name.into(),
            length: content.len() as u64,
        };
        channel.put(record, content)
    }

    /// Lists the `tops` and all that is below them, apart from `omitted`.
    fn walk(
        &self,
        tops: &[&Path],
        omitted: Option<&Path>,
    ) -> io::Result<BTreeMap<PathBuf, Metadata>> {
        let mut found = BTreeMap::new();
        let mut pending: Vec<PathBuf> = tops.iter().map(Into::into).collect();
        while let Some(path) = pending.pop() {
            if Some(&*path) == omitted {
                continue;
            }
            let metadata = fs::symlink_metadata(self.root.join(&path))?;
            if metadata.is_dir() {
                for entry in fs::read_dir(self.root.join(&path))? {
                    pending.push(path.join(entry?.file_name()));
                }
            }
            if metadata.is_dir() || metadata.is_file() || metadata.is_symlink() {
                found.insert(path, metadata);
            }
        }
        Ok(found)
    }

    /// Sends what the host has at `path`, which the volume then has at `name`.
    fn send(
        &self,
        channel: &mut Channel,
        path: &Path,
        name: &Path,
        metadata: &Metadata,
    ) -> io::Result<Content> {
        let full_path = self.root.join(path);
        let (kind, size, content): (_, _, Box<dyn Read>) = if metadata.is_dir() {
            (FileKind::Directory, 0, Box::new(io::empty()))
        } else if metadata.is_symlink() {
            let target = Vec::from(fs::read_link(full_path)?.as_os_str().as_bytes());
            (
                FileKind::Link,
                target.len() as u64,
                Box::new(io::Cursor::new(target)),
            )
        } else {
            (
                FileKind::File,
                metadata.len(),
                Box::new(File::open(full_path)?),
            )
        };

        // Git and build tools go by these times.
        let modified = metadata.modified()?.duration_since(UNIX_EPOCH);
        // The other end may not be root, and must be able to fill a directory.
        let at_least = if metadata.is_dir() { 0o700 } else { 0 };
        let mode = metadata.mode() & 0o777 | at_least;
        let record = FileRecord {
            kind,
            mode,
            uid: self.owner.uid,
            gid: self.owner.gid,
            modified: modified.unwrap_or_default().as_nanos() as u64,
            path: name.as_os_str().as_bytes().into(),
            length: size,
        };

        let mut content = Hashing::new(content);
        channel.put(record, &mut content)?;
        Ok(Content {
            kind,
            mode,
            size,
            digest: content.digest(),
        })
    }
}
