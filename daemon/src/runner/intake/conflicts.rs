//! Notices when one of Cordon's open pull requests conflicts with its base.
//!
//! Git works that out. The forge's own answer would cost a request for each pull request.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::Result;

use super::poll::Poll;
use crate::{
    domain::{
        facts::Pull,
        ids::{Sha, Subject},
        job::notice::Notice,
    },
    runner::shared::merging::Standing,
    store::OwnPull,
};

/// For each pull request, the head and the tip of the base that were last compared.
pub type ComparedPulls = HashMap<u64, (Sha, Sha)>;

/// Compares each of the `open` pull requests with its base, unless neither has moved.
pub async fn watch_for_conflicts(
    poll: &Poll<'_>,
    open: &[(OwnPull, &Pull)],
    compared: &mut ComparedPulls,
) {
    compared.retain(|number, _| open.iter().any(|(own, _)| own.number == *number));

    let mut tips = HashMap::new();
    for (own, pull) in open {
        if let Err(error) = watch(poll, *own, pull, &mut tips, compared).await {
            let error = error.context("it cannot be compared with its base");
            // The next pull request would most likely meet the same fault.
            return poll.note_error(Subject::Pull(own.number), error);
        }
    }
}

/// The tip of a base branch, as this poll knows it.
struct Tip {
    commit: Option<Sha>,
    is_in_the_mirror: bool,
}

async fn watch<'a>(
    poll: &Poll<'_>,
    own: OwnPull,
    pull: &'a Pull,
    tips: &mut HashMap<&'a str, Tip>,
    compared: &mut ComparedPulls,
) -> Result<()> {
    let Poll {
        repo, repository, ..
    } = poll;
    let branch = pull.revision.branch.as_str();
    let head = &pull.revision.commit;

    let tip = match tips.entry(branch) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(place) => place.insert(ask_for_tip(poll, branch).await?),
    };
    let Some(commit) = tip.commit.clone() else {
        return Ok(());
    };
    let pair = (head.clone(), commit);
    if compared.get(&own.number) == Some(&pair) {
        return Ok(());
    }

    // A pull request cannot conflict with the very commit that it started from.
    let start = poll.store.job(own.job).await?.progress.base.commit;
    let mut conflicts = false;
    if start != pair.1 {
        if !tip.is_in_the_mirror {
            tip.commit = repo.fetch(repository, branch).await?;
            tip.is_in_the_mirror = true;
        }
        let Some(commit) = &tip.commit else {
            return Ok(());
        };
        let standing = Standing::of(poll.shared, repo, repository, head, commit).await?;
        conflicts = matches!(standing, Standing::Conflicts { .. });
    }

    if conflicts != own.conflicts {
        // The notice recommends `/cordon rebase`.
        let can_rebase = repo.config.workflow.revise.rounds > 0;
        let tells = conflicts && can_rebase && repo.config.gives_notice();
        let notice = tells.then_some(Notice::Conflicts);
        poll.store.set_conflicts(own, conflicts, notice).await?;
    }
    compared.insert(own.number, pair);
    Ok(())
}

async fn ask_for_tip(poll: &Poll<'_>, branch: &str) -> Result<Tip> {
    let commit = match poll.repo.forge.tip(poll.repository, branch).await {
        Some(commit) => Some(commit),
        None => poll.repository.remote.tip(branch).await?,
    };
    Ok(Tip {
        commit,
        is_in_the_mirror: false,
    })
}
