//! Finds the Git LFS pointers in a fresh checkout, and puts their content in their place.
//!
//! The daemon does this itself, so no git filter ever runs.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{error::GitError, mirror::Mirror, walk::nul_terminated, workspace::Workspace};
use crate::{domain::ids::Digest, os::files::blocking};

/// The text that every pointer starts with.
pub(super) const POINTER_START: &str = "version https://git-lfs.github.com/spec/";
const MAX_POINTER_BYTES: u64 = 1024;

/// A small tracked file that stands for a large one in Git LFS.
#[derive(Clone)]
pub struct Pointer {
    /// The pointer's path, relative to the workspace.
    pub path: PathBuf,
    /// The SHA-256 of the content.
    pub oid: Digest,
    /// The size of the content in bytes, as the pointer claims it.
    pub size: u64,
}

impl Pointer {
    /// Parses the text of the file at `path`. Returns `None` if the text is not a pointer.
    pub(super) fn parse(path: &Path, text: &str) -> Option<Self> {
        if !text.starts_with(POINTER_START) {
            return None;
        }
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
        Some(Self {
            path: path.into(),
            oid: field("oid sha256:")?.to_owned().try_into().ok()?,
            size: field("size ")?.parse().ok()?,
        })
    }

    /// Reads the pointer at `path` in `tree`. Returns `None` if anything else is there.
    fn read(tree: &Path, path: &Path) -> Option<Self> {
        let full_path = tree.join(path);
        let metadata = fs::symlink_metadata(&full_path).ok()?;
        if !metadata.is_file() || metadata.len() > MAX_POINTER_BYTES {
            return None;
        }
        Self::parse(path, &fs::read_to_string(full_path).ok()?)
    }
}

impl Workspace {
    /// Lists the pointers of a fresh checkout, among the files that its attributes give to Git LFS.
    pub async fn lfs_pointers(&self) -> Result<Vec<Pointer>, GitError> {
        if !self.may_use_lfs().await? {
            return Ok(Vec::new());
        }
        let listing = self
            .private_git
            .git("ls-files")
            .work_tree(&self.tree)
            .args(["-z", ":(attr:filter=lfs)"])
            .run()
            .await?;

        let tree = self.tree.clone();
        blocking(move || {
            let pointers = listing
                .split(|&byte| byte == 0)
                .filter_map(|path| Pointer::read(&tree, Path::new(OsStr::from_bytes(path))));
            Ok(pointers.collect())
        })
        .await
    }

    /// Replaces each pointer with its content, which must be in [`Mirror::lfs_objects`].
    ///
    /// The content is copied, so that the worker shares no inode with the mirror.
    pub async fn replace_lfs_pointers(
        &self,
        pointers: Vec<Pointer>,
        mirror: &Mirror,
    ) -> Result<(), GitError> {
        let paths = nul_terminated(pointers.iter().map(|pointer| &pointer.path));
        self.omit_from_status(paths).await?;

        let tree = self.tree.clone();
        let objects = mirror.lfs_objects();
        blocking(move || {
            for pointer in pointers {
                let mut content = File::open(objects.join(pointer.oid.as_str()))?;
                let mut target = File::create(tree.join(pointer.path))?;
                io::copy(&mut content, &mut target)?;
            }
            Ok(())
        })
        .await
    }

    /// Returns false if the checkout has no `.gitattributes`, and so gives no file to Git LFS.
    ///
    /// The index spells each path out, and searching it costs far less than asking git.
    pub(super) async fn may_use_lfs(&self) -> io::Result<bool> {
        let index = tokio::fs::read(self.private_git.index_file()).await?;
        Ok(memchr::memmem::find(&index, b".gitattributes").is_some())
    }
}
