//! Puts a submodule's files into a fresh checkout. The submodule gets no git metadata there.

use std::{collections::HashMap, fs, io, path::Path};

use super::{
    error::GitError, mirror::Mirror, private_dir::PrivateGitDir, walk::walk, workspace::Workspace,
};
use crate::{
    domain::ids::{Digest, Sha},
    os::files::{Owner, blocking},
};

/// A submodule as a commit describes it.
pub struct Submodule {
    /// The submodule's path from the top of the workspace.
    pub path: String,
    /// The submodule's commit that belongs at the path.
    pub commit: Sha,
    /// The URL that `.gitmodules` gives, if any. The repository wrote it, so it is not trusted.
    pub address: Option<String>,
}

impl Workspace {
    /// Lists the submodules of `commit`, without those that are nested in them.
    ///
    /// `private_git` has the commit's objects. The commit is checked out at `prefix`, which is
    /// empty or ends with a slash.
    pub async fn submodules(
        &self,
        private_git: &PrivateGitDir,
        commit: &Sha,
        prefix: &str,
    ) -> Result<Vec<Submodule>, GitError> {
        let gitmodules = self.tree.join(prefix).join(".gitmodules");
        if fs::symlink_metadata(gitmodules).is_err() {
            return Ok(Vec::new());
        }

        let reading_config = private_git
            .git("config")
            .args(["--no-includes", "--list", "-z", "--blob"])
            .arg(format!("{commit}:.gitmodules"))
            .run_accepting(&[0, 1, 128]);
        let listing_tree = private_git
            .git("ls-tree")
            .args(["-r", "-z", commit.as_str()])
            .run();
        let (config, listing) = tokio::try_join!(reading_config, listing_tree)?;

        let config = String::from_utf8_lossy(&config.stdout);
        let addresses = addresses_by_path(&config);
        let submodules = listing
            .split(|&byte| byte == 0)
            .filter_map(parse_submodule_entry)
            .map(|(commit, path)| Submodule {
                path: format!("{prefix}{path}"),
                commit,
                address: addresses.get(path).map(|&address| address.to_owned()),
            });
        Ok(submodules.collect())
    }

    /// Checks a submodule out of its mirror, and returns a git directory that has its objects.
    ///
    /// Returns `None` if the submodule's path is not an empty directory, or goes through a link.
    pub async fn check_out_submodule(
        &self,
        submodule: &Submodule,
        mirror: &Mirror,
        owner: Option<Owner>,
    ) -> Result<Option<PrivateGitDir>, GitError> {
        let target = self.tree.join(&submodule.path);
        if !is_empty_real_directory(&target) {
            return Ok(None);
        }

        let name = Digest::of(&submodule.path);
        let directory = self
            .private_git
            .directory
            .join("modules")
            .join(name.as_str());
        let private_git = PrivateGitDir::create(directory, mirror, None)?;
        private_git
            .git("read-tree")
            .work_tree(&target)
            .args(["--reset", "-u", submodule.commit.as_str()])
            .run()
            .await?;

        if let Some(owner) = owner {
            blocking(move || hand_over(&target, owner)).await?;
        }
        Ok(Some(private_git))
    }
}

/// Pairs each `submodule.NAME.path` in the output of `git config --list -z` with its URL.
fn addresses_by_path(config: &str) -> HashMap<&str, &str> {
    let settings: HashMap<&str, &str> = config
        .split('\0')
        .filter_map(|setting| setting.split_once('\n'))
        .collect();

    let mut addresses = HashMap::new();
    for (key, &path) in &settings {
        if let Some(section) = key.strip_suffix(".path")
            && let Some(&address) = settings.get(format!("{section}.url").as_str())
        {
            addresses.insert(path, address);
        }
    }
    addresses
}

/// Returns the commit and the path of an entry of `git ls-tree`, if the entry is a submodule.
fn parse_submodule_entry(entry: &[u8]) -> Option<(Sha, &str)> {
    let entry = str::from_utf8(entry).ok()?;
    let (commit, path) = entry.strip_prefix("160000 commit ")?.split_once('\t')?;
    Some((commit.to_owned().try_into().ok()?, path))
}

fn is_empty_real_directory(path: &Path) -> bool {
    let has_no_link = path.canonicalize().is_ok_and(|real| real == path);
    has_no_link && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

fn hand_over(directory: &Path, owner: Owner) -> io::Result<()> {
    walk(directory, |path, _| {
        owner.chown(&directory.join(path))?;
        Ok(true)
    })
}
