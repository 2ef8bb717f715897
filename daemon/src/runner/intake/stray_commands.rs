//! Responds to the commands in places that Cordon does not follow, such as issues.
//!
//! One list has the latest comments of the whole repository, so no place needs a request of its
//! own.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    commands::{Refusals, judge_commands, known_outcome},
    poll::Poll,
    questions::after_the_question,
    responses::{help, respond},
};
use crate::{
    domain::{
        facts::{Access, Comment},
        ids::Subject,
        policy::command::{self, Command, CommandKind, Response},
    },
    runner::shared::reader::Discussion,
    store::Judgement,
};

/// Nobody still waits for the response to an older command. A weekend without a daemon is shorter.
const OLDEST: Duration = Duration::from_hours(3 * 24);

/// Lists the recent comments, oldest first, each after the number of its issue or pull request.
pub async fn recent_comments(poll: &Poll<'_>) -> Result<Vec<(u64, Comment)>> {
    let since = Timestamp::now() - OLDEST;
    let mut latest = poll.tracker.latest_comments(poll.repository, since).await?;
    latest.retain(|(_, comment)| comment.written_at > since);
    latest.sort_by_key(|(_, comment)| comment.written_at);
    Ok(latest)
}

/// Responds to each command among the `latest` comments that no other step of the poll has seen to.
pub async fn take_stray_commands(poll: &Poll<'_>, latest: Vec<(u64, Comment)>) {
    for (number, comment) in latest {
        for command in command::commands(&[comment], &[], &[]) {
            if let Err(error) = take(poll, number, &command).await {
                poll.note_error(Subject::Issue(number), error);
            }
        }
    }
}

async fn take(poll: &Poll<'_>, number: u64, command: &Command) -> Result<()> {
    if has_been_seen_to(poll, number, command).await? {
        return Ok(());
    }

    let why = match poll.reader.access(&command.comment.author).await? {
        Access::Unknown(_) => return Ok(()),
        Access::Stranger => command::ONLY_WRITERS.into(),
        Access::Writer => match respond_to_a_writer(poll, number, command).await? {
            Some(why) => why,
            None => return Ok(()),
        },
    };
    let keys = vec![command.key.clone()];
    Ok(poll
        .store
        .judge_commands(poll.key(number), keys, Judgement::Refused(why), None)
        .await?)
}

async fn has_been_seen_to(poll: &Poll<'_>, number: u64, command: &Command) -> Result<bool> {
    let store = poll.store;
    let judged = store.judged_commands(poll.key(number)).await?;
    if judged.contains_key(&command.key) {
        return Ok(true);
    }

    // A command that waits for its turn has had its reaction, and help is never judged.
    for response in [Response::Taken, Response::Limited] {
        let key = command.key.clone();
        if store
            .has_responded(poll.key(number), key, &response)
            .await?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns why the command is refused, or `None` if it is not for this step to judge.
async fn respond_to_a_writer(
    poll: &Poll<'_>,
    number: u64,
    command: &Command,
) -> Result<Option<String>> {
    let (subject, why) = match poll.tracker.pull(poll.repository, number).await? {
        Some(pull) if pull.issue.open => {
            let is_ours = poll.store.opener_of(poll.key(number)).await?.is_some();
            let is_followed = is_ours || poll.repo.config.workflow.review.enabled;
            let nothing_known = &mut Refusals::default();
            if !is_followed && known_outcome(poll, &pull, None, nothing_known).is_none() {
                let discussion = Discussion::read(poll.tracker, poll.repository, number).await?;
                judge_commands(poll, &pull, None, discussion, nothing_known).await?;
            }
            return Ok(None);
        }
        Some(_) => (
            Subject::Pull(number),
            Some("the pull request is closed".into()),
        ),
        None => (
            Subject::Issue(number),
            refusal_on_an_issue(poll, number, command).await?,
        ),
    };

    let Some(why) = why else {
        return Ok(None);
    };
    let response = match command.kind {
        CommandKind::Help => help(poll),
        _ => Response::refusal(&why),
    };
    respond(poll, subject, command, response).await?;
    Ok(Some(why))
}

/// Returns `None` if the command answers a question. The next poll then takes it as that.
async fn refusal_on_an_issue(
    poll: &Poll<'_>,
    number: u64,
    command: &Command,
) -> Result<Option<String>> {
    let name = &poll.repo.config.name;
    let jobs = poll.store.latest_jobs_on(name, number).await?;
    let Some(job) = jobs.iter().find(|job| job.progress.state.is_open()) else {
        return Ok(Some(
            "on an issue, it is a label that starts the work".into(),
        ));
    };

    let has_asked = job.progress.question().is_some() && job.progress.gate.asking.is_approved;
    if has_asked && command.kind == CommandKind::Revise {
        let comments = poll.tracker.discussion(poll.repository, number).await?;
        let later = after_the_question(poll, job, &comments).await?;
        if later.iter().any(|comment| comment.id == command.comment.id) {
            return Ok(None);
        }
    }
    Ok(Some(format!(
        "job {} has this issue in hand. If it runs again, it reads what writers have said here",
        job.id
    )))
}
