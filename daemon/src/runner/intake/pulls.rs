//! Goes through the open pull requests, for their commands and their reviews.

use anyhow::Result;

use super::{
    answer_cache::AnswerCache, commands::judge_commands, own_pulls::follow_own_pulls, poll::Poll,
    reviews::review_if_due,
};
use crate::domain::{
    facts::Pull,
    ids::{JobId, Subject},
    job::{Job, Kind},
    review::admission,
};

/// Makes the jobs that pull requests call for, and ends the jobs that they no longer call for.
pub async fn take_pulls(
    poll: &mut Poll<'_>,
    refused_commands: &mut AnswerCache<Option<String>>,
) -> Result<()> {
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
    refused_commands.retain(|number| listed(number).is_some());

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
        let outcome = take_pull(poll, pull, opened_by, refused_commands).await;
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

/// Returns why the pull request gets no job, if it gets none.
async fn take_pull(
    poll: &mut Poll<'_>,
    pull: &Pull,
    opened_by: Option<JobId>,
    refused_commands: &mut AnswerCache<Option<String>>,
) -> Result<Option<String>> {
    let refused = judge_commands(poll, pull, opened_by, refused_commands).await?;
    let skipped = if poll.repo.config.workflow.review.enabled {
        review_if_due(poll, pull).await?
    } else {
        None
    };

    Ok(match (refused, skipped) {
        (Some(refused), Some(skipped)) => Some(format!("{refused}. For now {skipped}")),
        (refused, skipped) => refused.or(skipped),
    })
}
