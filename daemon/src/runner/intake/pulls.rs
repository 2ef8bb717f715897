//! Goes through the open pull requests, for their commands and their reviews.

use anyhow::Result;

use super::{
    answer_cache::AnswerCache,
    commands::judge_commands,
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
    store::OwnPull,
};

/// What one poll of the pull requests leaves for the next.
#[derive(Default)]
pub struct PullMemory {
    /// Why the latest command on each pull request was refused, if it was.
    refused_commands: AnswerCache<Option<String>>,
    compared: ComparedPulls,
    unwanted_paths: UnwantedPaths,
}

/// Makes the jobs that pull requests call for, and ends the jobs that they no longer call for.
pub async fn take_pulls(poll: &mut Poll<'_>, memory: &mut PullMemory) -> Result<()> {
    let policy = poll.repo.config.workflow.review;
    let own_pulls = poll.store.own_pulls(&poll.repository.identity).await?;
    let open_pulls = if policy.enabled || !own_pulls.is_empty() {
        poll.tracker.open_pulls(poll.repository).await?
    } else {
        Vec::new()
    };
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

    for pull in &open_pulls {
        let number = pull.issue.number;
        let opened_by = own_pulls
            .iter()
            .find(|own| own.number == number)
            .map(|own| own.job);
        if opened_by.is_none() && !policy.enabled {
            continue;
        }

        // A head is put on record as passed over only after the commands before it were judged.
        let outcome = take_pull(poll, pull, opened_by, memory).await;
        if let Ok(Some(why)) = &outcome {
            let head = pull.revision.commit.clone();
            poll.store
                .pass_over(poll.key(number), head, why.clone())
                .await?;
        }
        poll.note_outcome(Subject::Pull(number), outcome);
    }

    // This comes last, since people's commands should not wait for git.
    let with_its_listing = |own: &OwnPull| Some((*own, listed(own.number).filter(|it| !it.fork)?));
    let open: Vec<_> = own_pulls.iter().filter_map(with_its_listing).collect();
    watch_for_conflicts(poll, &open, &mut memory.compared).await;
    Ok(())
}

/// Returns why the pull request gets no job, if it gets none.
async fn take_pull(
    poll: &mut Poll<'_>,
    pull: &Pull,
    opened_by: Option<JobId>,
    memory: &mut PullMemory,
) -> Result<Option<String>> {
    let refused = judge_commands(poll, pull, opened_by, &mut memory.refused_commands).await?;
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
