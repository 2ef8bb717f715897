//! Gives a shadow the history of its commit, without packing that history anew for each checkout.
//!
//! Beside its objects, a mirror keeps one pack with exactly the history of one commit. A shadow
//! gets that pack only if that commit is in its own history, so the pack reveals no other branch.
//! The host never reads the kept pack.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::{error::GitError, mirror::Mirror, private_dir::PrivateGitDir};
use crate::{
    domain::ids::Sha,
    os::files::{blocking, names_in, remove_tree, sync_tree},
};

/// The directory in a mirror. The pack is in a directory below it, which is named after its commit.
const DIRECTORY: &str = "history";
const PACKS: &str = "objects/pack";
/// A smaller file takes no time to copy, so it is never shared.
const SMALLEST_SHARED: u64 = 32 << 20;
/// The kept pack is made anew once it lacks this many bytes, and a twentieth of its own size.
const LEAST_WORTH_RENEWING: u64 = 1 << 20;

impl PrivateGitDir {
    /// Puts the history of `head` into `shadow`.
    ///
    /// `may_share` says that no worker can write to the shadow, so that it may share a file.
    pub(super) async fn write_history(
        &self,
        mirror: &Mirror,
        head: &Sha,
        shadow: &Path,
        may_share: bool,
    ) -> Result<(), GitError> {
        let Some(start) = self
            .lend_kept_history(mirror, head, shadow, may_share)
            .await?
        else {
            return self.pack(&format!("{head}\n"), shadow).await;
        };
        if start == *head {
            return Ok(());
        }

        let kept_bytes = size_of_packs(shadow)?;
        self.save(&start, head, shadow).await?;
        let added_bytes = size_of_packs(shadow)? - kept_bytes;

        if added_bytes > LEAST_WORTH_RENEWING.max(kept_bytes / 20)
            && self.common_with(mirror.last_fetched(), head).await != Some(start)
        {
            let _turn = mirror.history_lock.lock().await;
            forget(mirror).await?;
        }
        Ok(())
    }

    /// Gives `shadow` the history of an ancestor of `head`, if it can, and returns that ancestor.
    async fn lend_kept_history(
        &self,
        mirror: &Mirror,
        head: &Sha,
        shadow: &Path,
        may_share: bool,
    ) -> Result<Option<Sha>, GitError> {
        // In a shallow repository, a later fetch can add to a commit's history.
        if self.directory.join("shallow").exists() {
            return Ok(None);
        }
        let _turn = mirror.history_lock.lock().await;

        let names = names_in::<String>(&mirror.directory().join(DIRECTORY))?;
        let kept = names.into_iter().find_map(|name| name.try_into().ok());
        // A head that branched off earlier moves the pack back, so that it comes to suit them all.
        let mut start = self.common_with(kept.clone(), head).await;
        if start.is_none() {
            start = self.common_with(mirror.last_fetched(), head).await;
        }
        let Some(start) = start else {
            return Ok(None);
        };

        if kept.as_ref() != Some(&start) {
            keep(mirror, &start).await?;
        }
        let from = home(mirror, start.as_str()).join(PACKS);
        let to = shadow.join(PACKS);
        blocking(move || lend(&from, &to, may_share)).await?;
        Ok(Some(start))
    }

    /// Returns the newest commit in the histories of both. The mirror may have lost `other`.
    async fn common_with(&self, other: Option<Sha>, head: &Sha) -> Option<Sha> {
        let other = other?;
        if other == *head {
            return Some(other);
        }
        self.merge_base(&other, head).await.ok()?
    }
}

/// Replaces the kept pack with the history of `commit`. The caller must hold the history's lock.
async fn keep(mirror: &Mirror, commit: &Sha) -> Result<(), GitError> {
    forget(mirror).await?;
    let draft = home(mirror, "draft");
    let git = PrivateGitDir::create(draft.clone(), mirror, None)?;
    git.pack(&format!("{commit}\n"), &draft).await?;

    let packs = draft.join(PACKS);
    blocking(move || {
        // A worker may be another user, and a shared file cannot be handed over.
        for name in names_in::<PathBuf>(&packs)? {
            fs::set_permissions(packs.join(name), Permissions::from_mode(0o444))?;
        }
        sync_tree(&packs)
    })
    .await?;
    Ok(fs::rename(draft, home(mirror, commit.as_str()))?)
}

/// The caller must hold the history's lock.
async fn forget(mirror: &Mirror) -> io::Result<()> {
    let directory = mirror.directory().join(DIRECTORY);
    let names = names_in::<PathBuf>(&directory)?;
    // A crash must not leave half a pack under a commit's name.
    for name in names.iter().filter(|name| name.extension().is_none()) {
        let old = tempfile::Builder::new()
            .suffix(".old")
            .tempdir_in(&directory)?;
        fs::rename(directory.join(name), old.keep())?;
    }
    blocking(move || remove_tree(&directory)).await
}

fn home(mirror: &Mirror, name: &str) -> PathBuf {
    mirror.directory().join(DIRECTORY).join(name)
}

fn lend(from: &Path, to: &Path, may_share: bool) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());

        // A link cannot lead to another file system.
        let is_to_be_shared = may_share && entry.metadata()?.len() >= SMALLEST_SHARED;
        if !is_to_be_shared || fs::hard_link(entry.path(), &target).is_err() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

fn size_of_packs(git_dir: &Path) -> io::Result<u64> {
    let entries = fs::read_dir(git_dir.join(PACKS))?;
    entries.map(|entry| Ok(entry?.metadata()?.len())).sum()
}
