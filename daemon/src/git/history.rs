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

/// What a checkout may do with the kept pack.
#[derive(Clone, Copy, Default)]
pub struct HistoryUse {
    /// A mount will keep every worker from writing to the shadow, so it may share a file.
    pub may_share: bool,
    /// The commit is on the base branch, so the kept pack should come to suit it.
    pub may_replace: bool,
}

impl PrivateGitDir {
    /// Puts the history of `head` into `shadow`.
    pub(super) async fn write_history(
        &self,
        mirror: &Mirror,
        head: &Sha,
        shadow: &Path,
        rights: HistoryUse,
    ) -> Result<(), GitError> {
        let Some(start) = self.lend_kept_history(mirror, head, shadow, rights).await? else {
            return self.pack(&format!("{head}\n"), shadow).await;
        };
        if start == *head {
            return Ok(());
        }

        let kept_bytes = size_of_packs(shadow)?;
        self.save(&start, head, shadow).await?;
        let added_bytes = size_of_packs(shadow)? - kept_bytes;

        if rights.may_replace
            && added_bytes > LEAST_WORTH_RENEWING.max(kept_bytes / 20)
            && self.common_with(mirror.last_fetched(), head).await != Some(start)
        {
            let _turn = mirror.history_lock.lock().await;
            forget(mirror)?;
        }
        Ok(())
    }

    /// Gives `shadow` the history of an ancestor of `head`, if it can, and returns that ancestor.
    async fn lend_kept_history(
        &self,
        mirror: &Mirror,
        head: &Sha,
        shadow: &Path,
        rights: HistoryUse,
    ) -> Result<Option<Sha>, GitError> {
        // In a shallow repository, a later fetch can add to a commit's history.
        if self.directory.join("shallow").exists() {
            return Ok(None);
        }
        let _turn = mirror.history_lock.lock().await;

        let names = names_in::<String>(&mirror.directory().join(DIRECTORY))?;
        let kept: Option<Sha> = names.into_iter().find_map(|name| name.try_into().ok());
        let suits = kept.is_some() && self.common_with(kept.clone(), head).await == kept;
        let start = match kept {
            Some(kept) if suits => kept,
            Some(_) if !rights.may_replace => return Ok(None),
            // Only the repository's own commits are kept, and never a fork's or a worker's.
            _ => match self.common_with(mirror.last_fetched(), head).await {
                Some(start) => keep(mirror, &start).await.map(|()| start)?,
                None => return Ok(None),
            },
        };

        let from = home(mirror, start.as_str()).join(PACKS);
        let to = shadow.join(PACKS);
        blocking(move || lend(&from, &to, rights.may_share)).await?;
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
    forget(mirror)?;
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

/// The caller must hold the history's lock. This does not await, so it cannot outlast that lock.
fn forget(mirror: &Mirror) -> io::Result<()> {
    let directory = mirror.directory().join(DIRECTORY);
    // A crash must not leave half a pack under a commit's name.
    for name in names_in::<String>(&directory)? {
        if Sha::try_from(name.clone()).is_ok() {
            fs::rename(home(mirror, &name), home(mirror, &format!("{name}.old")))?;
        }
    }
    remove_tree(&directory)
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
