//! Puts a submodule's files into a fresh checkout. It gets no git metadata.

use std::{collections::HashMap, fs, path::Path};

use super::{Mirror, PrivateGitDir, Workspace, command::GitError, walk::walk};
use crate::{
    domain::ids::{Digest, Sha},
    os::files::{Owner, blocking},
};

pub struct Submodule {
    /// From the top of the workspace.
    pub path: String,
    pub commit: Sha,
    pub address: Option<String>,
}

impl Workspace {
    /// Those of the commit that `scratch` has, and that is checked out at `prefix`. That is empty, or ends with a slash.
    pub async fn submodules(
        &self,
        scratch: &PrivateGitDir,
        commit: &Sha,
        prefix: &str,
    ) -> Result<Vec<Submodule>, GitError> {
        if fs::symlink_metadata(self.tree.join(prefix).join(".gitmodules")).is_err() {
            return Ok(Vec::new());
        }
        let read = scratch
            .git("config")
            .args(["--no-includes", "--list", "-z", "--blob"])
            .arg(format!("{commit}:.gitmodules"));
        let (settings, listing) = tokio::try_join!(
            read.run_accepting(&[0, 1, 128]),
            scratch
                .git("ls-tree")
                .args(["-r", "-z", commit.as_str()])
                .run()
        )?;
        let settings = String::from_utf8_lossy(&settings.stdout);
        let settings: HashMap<_, _> = settings
            .split('\0')
            .filter_map(|setting| setting.split_once('\n'))
            .collect();
        let addresses: HashMap<_, _> = settings
            .iter()
            .filter_map(|(key, path)| {
                Some((
                    *path,
                    *settings.get(&*format!("{}.url", key.strip_suffix(".path")?))?,
                ))
            })
            .collect();
        let submodule = |entry: &[u8]| {
            let (commit, path) = str::from_utf8(entry)
                .ok()?
                .strip_prefix("160000 commit ")?
                .split_once('\t')?;
            let address = addresses.get(path).map(|address| (*address).into());
            Some(Submodule {
                path: format!("{prefix}{path}"),
                commit: commit.to_owned().try_into().ok()?,
                address,
            })
        };
        Ok(listing
            .split(|&byte| byte == 0)
            .filter_map(submodule)
            .collect())
    }

    /// Returns what has its objects, or `None` if its place is not an empty directory that no link leads to.
    pub async fn fill(
        &self,
        submodule: &Submodule,
        mirror: &Mirror,
        owner: Option<Owner>,
    ) -> Result<Option<PrivateGitDir>, GitError> {
        let place = self.tree.join(&submodule.path);
        if !is_vacant(&place) {
            return Ok(None);
        }
        let private = self
            .scratch
            .directory
            .join("modules")
            .join(Digest::of(&submodule.path).as_str());
        let scratch = PrivateGitDir::create(private, mirror, None)?;
        scratch
            .git("read-tree")
            .work_tree(&place)
            .args(["--reset", "-u", submodule.commit.as_str()])
            .run()
            .await?;
        if let Some(owner) = owner {
            blocking(move || {
                walk(&place, |path, _| {
                    owner.take(&place.join(path)).map(|()| true)
                })
            })
            .await?;
        }
        Ok(Some(scratch))
    }
}

fn is_vacant(place: &Path) -> bool {
    place.canonicalize().is_ok_and(|real| real == place)
        && fs::read_dir(place).is_ok_and(|mut entries| entries.next().is_none())
}
