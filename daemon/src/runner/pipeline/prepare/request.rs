//! Reads a job's request from the forge again, so that a retry knows what has been said since.

use anyhow::Result;

use crate::{
    domain::{
        job::{IssueOrigin, Job, Kind, request::Request},
        policy,
    },
    forge::Repository,
    runner::{
        pipeline::{context::RunContext, remarks, stage_error::StageResult},
        shared::{
            history::strangers_in_analyses,
            reader::{Discussion, ReadIssue, Reader},
        },
    },
};

/// A request, and the people without write access who wrote part of it.
type Read = (Request, Vec<String>);

/// Returns the job, whose request is now as the forge has it. A job's first run reads nothing.
pub async fn renew_request(run: &RunContext<'_>) -> StageResult<Job> {
    let RunContext { shared, job, .. } = run;
    let is_asked_for = job.progress.next_run.renew_base;
    let is_a_retry = is_asked_for || job.progress.run > 1;
    if !is_a_retry || job.origin.subject().is_none() || job.origin.merges_the_base {
        return Ok(job.clone());
    }

    let old = shared.store.request(job.id).await?;
    let mask = |(new, strangers): Read| (new.with_masked_comments(&run.scanner()), strangers);
    match read(run, &old).await.map(|read| read.map(mask)) {
        Ok(Some((new, strangers))) if new != old => {
            Ok(shared.store.renew_request(job.id, new, strangers).await?)
        }
        Ok(_) => Ok(job.clone()),
        Err(error) if is_asked_for => Err(error.into()),
        // Nobody has asked for this attempt, so it goes ahead without the forge.
        Err(error) => {
            let remark = format!("The worker may not have seen the newest comments: {error:#}");
            remarks::add(run, vec![remark]).await?;
            Ok(job.clone())
        }
    }
}

/// Returns `None` if the request no longer stands. Others see to that.
async fn read(run: &RunContext<'_>, old: &Request) -> Result<Option<Read>> {
    let RunContext {
        shared, repo, job, ..
    } = run;
    let repository = repo.identify().await?;
    let reader = Reader::of(shared, repo, &repository);
    let Some(reader) = reader.filter(|_| repository.identity == job.origin.repo_identity) else {
        return Ok(None);
    };

    match (&job.origin.issue, &job.origin.pull) {
        (Some(issue), _) => read_issue(run, &reader, &repository, issue, old).await,
        (None, Some(pull)) => read_pull(run, &reader, &repository, pull.number).await,
        (None, None) => Ok(None),
    }
}

/// The label still vouches only for what came before it. Writers need nobody to vouch for them.
async fn read_issue(
    run: &RunContext<'_>,
    reader: &Reader<'_>,
    repository: &Repository,
    origin: &IssueOrigin,
    old: &Request,
) -> Result<Option<Read>> {
    let number = origin.number;
    let mut vouched_at = origin.submitted_at;
    if vouched_at.is_none() {
        let tracker = reader.tracker();
        let latest = tracker.labelling(repository, number, &origin.label).await?;
        vouched_at = latest
            .filter(|it| it.id == origin.labelling)
            .map(|it| it.at);
    }
    let Some((at, read)) = vouched_at.zip(reader.open_issue(number).await?) else {
        return Ok(None);
    };

    let ReadIssue {
        issue,
        history,
        writers,
    } = read;
    let admitted = policy::admit_again(&issue, at, &history, &writers, &old.body);
    let mut strangers = strangers_in_analyses(&run.shared.store, reader.key(number)).await?;
    strangers.extend(admitted.strangers);
    Ok(Some((admitted.request, strangers.into_iter().collect())))
}

async fn read_pull(
    run: &RunContext<'_>,
    reader: &Reader<'_>,
    repository: &Repository,
    number: u64,
) -> Result<Option<Read>> {
    let origin = &run.job.origin;
    let tracker = reader.tracker();
    let Some(pull) = tracker.pull(repository, number).await? else {
        return Ok(None);
    };

    if origin.kind == Kind::Review {
        let comments = tracker.discussion(repository, number).await?;
        let admitted = reader.for_a_review(&pull, &comments).await?;
        return Ok(Some((admitted.request, admitted.strangers)));
    }

    let Some(first_job) = run.shared.store.opener_of(reader.key(number)).await? else {
        return Ok(None);
    };
    let discussion = Discussion::read(tracker, repository, number).await?;
    let standing = discussion.commands.iter();
    let own: Vec<_> = standing
        .filter(|command| origin.commands.contains(&command.key))
        .collect();
    let request = reader.for_a_revision(&pull, first_job, &discussion, &own);
    Ok(Some((request.await?, Vec::new())))
}
