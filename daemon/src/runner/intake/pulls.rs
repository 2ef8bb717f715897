//! Goes through the open pull requests, for their commands and their reviews.

use std::collections::HashMap;

use anyhow::Result;
use futures_util::future::join_all;

use super::{
    commands::{Refusals, judge_commands, known_outcome},
    conflicts::{ComparedPulls, watch_for_conflicts},
    own_pulls::follow_own_pulls,
    poll::Poll,
    reviews::{UnwantedPaths, review_if_due},
};
use crate::{
    domain::{
        facts::Pull,
        ids::{JobId, Subject},
        job::{Job, Kind},
        review::admission,
    },
    forge,
    runner::shared::reader::{AT_ONCE, Discussion},
    store::OwnPull,
};

/// What one poll of the pull requests leaves for the next.
#[derive(Default)]
pub struct PullMemory {
    pub refused_commands: Refusals,
    compared: ComparedPulls,
    unwanted_paths: UnwantedPaths,
}

/// The pull requests that a poll looks at.
pub struct ListedPulls {
    /// Those that Cordon has opened, open or not.
    own_pulls: Vec<OwnPull>,
    open_pulls: Vec<Pull>,
}

/// A pull request's commands, as far as they have been read.
enum Commands {
    /// They were judged before, and this is why the latest has no job, if it has none.
    Known(Option<String>),
    Read(Discussion),
}

/// Lists the open pull requests, unless none of them could be of interest.
pub async fn list_pulls(poll: &Poll<'_>) -> Result<ListedPulls> {
    let own_pulls = poll.store.own_pulls(&poll.repository.identity).await?;
    let open_pulls = if poll.repo.config.workflow.review.enabled || !own_pulls.is_empty() {
        poll.tracker.open_pulls(poll.repository).await?
    } else {
        Vec::new()
    };
    Ok(ListedPulls {
        own_pulls,
        open_pulls,
    })
}

/// Makes the jobs that pull requests call for, and ends the jobs that they no longer call for.
pub async fn take_pulls(
    poll: &Poll<'_>,
    pulls: ListedPulls,
    memory: &mut PullMemory,
) -> Result<()> {
    let ListedPulls {
        own_pulls,
        open_pulls,
    } = pulls;
    let policy = poll.repo.config.workflow.review;
    let listed = |number: u64| {
        let index = open_pulls.binary_search_by_key(&number, |pull| pull.issue.number);
        index.ok().map(|index| &open_pulls[index])
    };
    memory
        .refused_commands
        .retain(|number| listed(number).is_some());
    memory
        .unwanted_paths
        .retain(|number, _| listed(*number).is_some());

    follow_own_pulls(poll, &own_pulls, |number| listed(number).is_some()).await;

    // A revision depends on comments too, which the list does not show.
    let is_in_doubt = |job: &Job| match &job.origin.pull {
        Some(_) if job.origin.kind == Kind::Revise => true,
        Some(pull) => admission::withdrawal(job, listed(pull.number), policy).is_some(),
        None => false,
    };
    poll.end_withdrawn_jobs(is_in_doubt).await?;

    let openers: HashMap<_, _> = own_pulls.iter().map(|own| (own.number, own.job)).collect();
    let followed: Vec<_> = open_pulls
        .iter()
        .map(|pull| (pull, openers.get(&pull.issue.number).copied()))
        .filter(|(_, opened_by)| opened_by.is_some() || policy.enabled)
        .collect();
    for some in followed.chunks(AT_ONCE) {
        take_some(poll, some, memory).await?;
    }

    // This comes last, since people's commands should not wait for git.
    let with_its_listing = |own: &OwnPull| Some((*own, listed(own.number).filter(|it| !it.fork)?));
    let open: Vec<_> = own_pulls.iter().filter_map(with_its_listing).collect();
    watch_for_conflicts(poll, &open, &mut memory.compared).await;
    Ok(())
}

/// Reads the discussions of a few pull requests at the same time, and then sees to each in turn.
///
/// Each comes with the job that opened it, if Cordon opened it.
async fn take_some(
    poll: &Poll<'_>,
    pulls: &[(&Pull, Option<JobId>)],
    memory: &mut PullMemory,
) -> Result<()> {
    let mut reading = Vec::new();
    for &(pull, opened_by) in pulls {
        let known = known_outcome(poll, pull, opened_by, &mut memory.refused_commands);
        reading.push(read_commands(poll, pull.issue.number, known));
    }

    for (&(pull, opened_by), commands) in pulls.iter().zip(join_all(reading).await) {
        let number = pull.issue.number;
        let outcome = take_pull(poll, pull, opened_by, commands, memory).await;

        // A head is put on record as passed over only after the commands before it were judged.
        if let Ok(Some(why)) = &outcome {
            let head = pull.revision.commit.clone();
            poll.store
                .pass_over(poll.key(number), head, why.clone())
                .await?;
        }
        poll.note_outcome(Subject::Pull(number), outcome);
    }
    Ok(())
}

async fn read_commands(
    poll: &Poll<'_>,
    number: u64,
    known: Option<Option<String>>,
) -> forge::Result<Commands> {
    Ok(match known {
        Some(refusal) => Commands::Known(refusal),
        None => Commands::Read(Discussion::read(poll.tracker, poll.repository, number).await?),
    })
}

/// Returns why the pull request gets no job, if it gets none.
async fn take_pull(
    poll: &Poll<'_>,
    pull: &Pull,
    opened_by: Option<JobId>,
    commands: forge::Result<Commands>,
    memory: &mut PullMemory,
) -> Result<Option<String>> {
    let refused = match commands? {
        Commands::Known(refusal) => refusal,
        Commands::Read(discussion) => {
            let refusals = &mut memory.refused_commands;
            judge_commands(poll, pull, opened_by, discussion, refusals).await?
        }
    };
    let skipped = if poll.repo.config.workflow.review.enabled {
        review_if_due(poll, pull, &mut memory.unwanted_paths).await?
    } else {
        None
    };

    Ok(match (refused, skipped) {
        (Some(refused), Some(skipped)) => Some(format!("{refused}. For now {skipped}")),
        (refused, skipped) => refused.or(skipped),
    })
}
