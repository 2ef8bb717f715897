//! Repairs a damaged mirror by emptying it.
//!
//! A plan has a pack of its own, so all that is lost with a mirror can be fetched again.

use std::{error::Error, time::Instant};

use anyhow::Result;

use super::{repo::Repo, state::Shared};
use crate::{
    forge,
    git::{CaptureError, GitError},
    store::{Actor, AuditEvent},
};

/// Returns true if git gave `error`, and a damaged mirror could be the cause.
///
/// This goes by the error's type. Its text may hold a worker's words, which prove nothing.
pub fn is_suspect(error: &anyhow::Error) -> bool {
    let mut from_git = error.chain().filter_map(git_error_in);
    from_git.any(GitError::may_be_from_a_damaged_mirror)
}

fn git_error_in<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a GitError> {
    if let Some(forge::Error::Git(error)) = error.downcast_ref() {
        return Some(error);
    }
    if let Some(CaptureError::Git(error)) = error.downcast_ref() {
        return Some(error);
    }
    error.downcast_ref()
}

/// Reads all of the repository's mirrors, and empties each one that is damaged.
///
/// Returns true if any was damaged.
pub async fn repair(shared: &Shared, repo: &Repo) -> Result<bool> {
    // A check that fails counts too, so that it is not repeated at every poll.
    repo.set_mirror_checked_at(Some(Instant::now()));

    let mut was_damaged = false;
    for mirror in repo.mirrors() {
        let Some(damage) = mirror.find_damage().await? else {
            continue;
        };
        tracing::warn!(
            repo = repo.config.name,
            damage,
            "a mirror is damaged, and is made anew"
        );
        mirror.empty().await?;

        let rebuilt = AuditEvent::MirrorRebuilt {
            repo: repo.config.name.clone(),
        };
        shared.store.audit(Actor::Daemon, None, rebuilt).await?;
        repo.set_mirror_checked_at(None);
        was_damaged = true;
    }
    Ok(was_damaged)
}
