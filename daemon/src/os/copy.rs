//! Copies one tree into another. Either may have been shaped by a worker, so no link is followed.
//!
//! Nothing may be running in the two trees.

use std::{
    collections::HashMap,
    fs::{self, File, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use bytesize::ByteSize;

use super::files::{Owner, allow_owner, metadata_if_present};

/// What is done with one path of the source.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Copy,
    /// The path itself is not copied. If it is a directory, what it holds may be.
    LookInside,
    Skip,
}

/// Copies trees, and keeps count of them together.
pub struct Copier {
    owner: Option<Owner>,
    max_bytes: u64,
    /// The size of the files so far.
    pub bytes: u64,
    /// The copy of each file that has several names, by its inode. Those names stay one file.
    copies: HashMap<u64, PathBuf>,
}

impl Copier {
    /// Makes a copier that hands each copy to `owner`, and fails past `max_bytes`.
    pub fn new(owner: Option<Owner>, max_bytes: u64) -> Self {
        Self {
            owner,
            max_bytes,
            bytes: 0,
            copies: HashMap::new(),
        }
    }

    /// Copies what `choose` selects from the directory `from` into the directory `to`.
    ///
    /// `choose` gets relative paths. Whatever `to` has already stays as it is. Times and
    /// permissions are kept, but a set-user-id bit is not, and neither is a pipe or a socket.
    pub fn copy(
        &mut self,
        from: &Path,
        to: &Path,
        choose: impl Fn(&Path) -> Choice,
    ) -> io::Result<()> {
        let mut made_directories = Vec::new();
        let mut pending = vec![PathBuf::new()];
        while let Some(directory) = pending.pop() {
            let listed = from.join(&directory);
            allow_owner(&listed, &fs::symlink_metadata(&listed)?, 0o700)?;

            for entry in fs::read_dir(listed)? {
                let entry = entry?;
                let path = directory.join(entry.file_name());
                let choice = choose(&path);
                if choice == Choice::Skip {
                    continue;
                }

                let source = entry.metadata()?;
                let target = to.join(&path);
                let existing = metadata_if_present(&target)?;
                if existing.is_none() && choice == Choice::Copy {
                    self.copy_one(&entry.path(), &source, &target)?;
                    made_directories.extend(source.is_dir().then(|| (target, source.modified())));
                }
                // A link in the target must never be taken for a directory.
                if source.is_dir() && existing.is_none_or(|existing| existing.is_dir()) {
                    pending.push(path);
                }
            }
        }

        for (directory, modified) in made_directories {
            File::open(directory)?.set_modified(modified?)?;
        }
        Ok(())
    }

    fn copy_one(&mut self, from: &Path, source: &Metadata, to: &Path) -> io::Result<()> {
        // A directory that was only looked into is made when it first has something to hold.
        if let Some(parent) = to.parent().filter(|parent| !parent.exists()) {
            fs::create_dir_all(parent)?;
        }

        let permissions = |at_least| Permissions::from_mode((source.mode() & 0o777) | at_least);
        if source.is_dir() {
            fs::create_dir(to)?;
            fs::set_permissions(to, permissions(0o700))?;
        } else if source.is_symlink() {
            symlink(fs::read_link(from)?, to)?;
        } else if !source.is_file() {
            return Ok(());
        } else if let Some(copy) = self.copies.get(&source.ino()) {
            return fs::hard_link(copy, to);
        } else {
            self.count(source.len())?;
            allow_owner(from, source, 0o400)?;

            let mut copy = File::create_new(to)?;
            io::copy(&mut File::open(from)?, &mut copy)?;
            copy.set_permissions(permissions(0o400))?;
            copy.set_modified(source.modified()?)?;
            if source.nlink() > 1 {
                self.copies.insert(source.ino(), to.into());
            }
        }
        self.owner.map_or(Ok(()), |owner| owner.chown(to))
    }

    fn count(&mut self, bytes: u64) -> io::Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.max_bytes {
            let what = format!("it is larger than {}", ByteSize(self.max_bytes));
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, what));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use tempfile::TempDir;

    use super::*;

    /// Runs `script` in a directory that has `from`, `to` and `outside`, and then copies.
    fn copy_after(script: &str, max_bytes: u64) -> (TempDir, io::Result<()>) {
        let root = TempDir::new().unwrap();
        let script = format!("mkdir from to outside; {script}");
        let mut shell = Command::new("sh");
        let made = shell.args(["-ec", &script]).current_dir(&root).status();
        assert!(made.unwrap().success());

        let [from, to] = ["from", "to"].map(|name| root.path().join(name));
        let copied = Copier::new(None, max_bytes).copy(&from, &to, |_| Choice::Copy);
        (root, copied)
    }

    #[test]
    fn no_link_is_followed_in_either_tree_and_nothing_is_replaced() {
        let (root, copied) = copy_after(
            "mkdir from/d; echo new | tee from/d/f from/g from/h >/dev/null
             ln -s ../outside to/d; ln -s ../outside/g to/g; echo old >to/h
             ln -s /etc from/link; mkfifo from/pipe",
            100,
        );
        copied.unwrap();

        let path = |path: &str| root.path().join(path);
        assert_eq!(fs::read_dir(path("outside")).unwrap().count(), 0);
        assert_eq!(fs::read(path("to/h")).unwrap(), b"old\n");
        assert_eq!(fs::read_link(path("to/link")).unwrap(), Path::new("/etc"));
        assert!(!path("to/pipe").exists());
    }

    #[test]
    fn times_and_hard_links_are_kept_and_a_set_user_id_bit_is_not() {
        let (root, copied) = copy_after(
            "mkdir from/d; echo 12345 >from/d/a; ln from/d/a from/b; chmod 4755 from/b
             touch -d @1000 from/b from/d",
            6,
        );
        copied.unwrap();

        let metadata = |path: &str| root.path().join(path).metadata().unwrap();
        assert_eq!(metadata("to/b").ino(), metadata("to/d/a").ino());
        assert_ne!(metadata("to/b").ino(), metadata("from/b").ino());
        assert_eq!(metadata("to/b").mode() & 0o7777, 0o755);
        assert_eq!(
            [metadata("to/b").mtime(), metadata("to/d").mtime()],
            [1000; 2]
        );
    }

    #[test]
    fn a_sparse_file_counts_by_its_length() {
        let (_root, copied) = copy_after("truncate -s 1T from/hole", 1 << 20);
        assert_eq!(copied.unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}
