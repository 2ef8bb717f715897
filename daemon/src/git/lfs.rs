//! Git LFS pointers in a fresh checkout. No filter ever runs: the daemon puts the content in their place.

use std::{
    ffi::OsStr,
    fs::{
        File, {self},
    },
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{Mirror, Workspace, command::GitError, walk::terminated};
use crate::{domain::ids::Digest, os::files::blocking};

pub(super) const POINTER_START: &str = "version https://git-lfs.github.com/spec/";
const MAX_POINTER: u64 = 1024;

#[derive(Clone)]
pub struct Pointer {
    pub path: PathBuf,
    pub oid: Digest,
    pub size: u64,
}

impl Pointer {
    pub(super) fn parse(path: &Path, text: &str) -> Option<Self> {
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
        let (oid, size) = (
            field("oid sha256:")?.to_owned().try_into().ok()?,
            field("size ")?.parse().ok()?,
        );
        text.starts_with(POINTER_START).then(|| Self {
            path: path.into(),
            oid,
            size,
        })
    }
}

impl Mirror {
    /// Each file there is named by its digest, which has been checked.
    pub fn lfs_objects(&self) -> PathBuf {
        self.directory().join("lfs")
    }
}

impl Workspace {
    /// False if no tracked path could give a file to Git LFS. The index spells each path out, and asking git costs far more.
    pub(super) async fn may_use_lfs(&self) -> io::Result<bool> {
        let index = tokio::fs::read(self.scratch.directory.join("index")).await?;
        Ok(memchr::memmem::find(&index, b".gitattributes").is_some())
    }

    pub async fn pointers(&self) -> Result<Vec<Pointer>, GitError> {
        if !self.may_use_lfs().await? {
            return Ok(Vec::new());
        }
        let list = self
            .scratch
            .git("ls-files")
            .work_tree(&self.tree)
            .args(["-z", ":(attr:filter=lfs)"]);
        let (listing, tree) = (list.run().await?, self.tree.clone());
        let read = move |path: &[u8]| {
            let path = Path::new(OsStr::from_bytes(path));
            fs::symlink_metadata(tree.join(path))
                .ok()
                .filter(|found| found.is_file() && found.len() <= MAX_POINTER)?;
            Pointer::parse(path, &fs::read_to_string(tree.join(path)).ok()?)
        };
        Ok(blocking(move || {
            io::Result::Ok(listing.split(|&byte| byte == 0).filter_map(read).collect())
        })
        .await?)
    }

    /// Each gets a copy, so that the worker shares no inode with the mirror.
    pub async fn resolve(&self, pointers: Vec<Pointer>, mirror: &Mirror) -> Result<(), GitError> {
        self.hide(terminated(
            pointers.iter().map(|pointer| &*pointer.path),
            "",
        ))
        .await?;
        let (tree, objects) = (self.tree.clone(), mirror.lfs_objects());
        let copy = move |pointer: Pointer| {
            io::copy(
                &mut File::open(objects.join(pointer.oid.as_str()))?,
                &mut File::create(tree.join(pointer.path))?,
            )
            .map(drop)
        };
        Ok(blocking(move || pointers.into_iter().try_for_each(copy)).await?)
    }
}
