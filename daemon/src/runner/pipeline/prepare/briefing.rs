//! Gathers what the agent is told, and has the harness write the prompt.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Context;

use super::{
    attachments::{describe_left_out, fetch_attachments},
    compare::compare,
    earlier_work::{diff_since, earlier_rounds, last_review, own_review},
};
use crate::{
    domain::{
        ids::{Digest, Sha},
        job::{Kind, request::Request},
        review::Review,
        sandbox::{Confinement, Harness},
    },
    git::{Binary, GitError, PrivateGitDir},
    harness::{
        self,
        prompt::{self, Attached, Background, Policy, UnderReview},
    },
    os::files::blocking,
    runner::pipeline::{context::RunContext, stage_error::StageResult, step::end_of_log},
    sandbox, store,
};

/// How much of a failed check's log the next attempt is shown.
const FAILED_CHECK_BYTES: u64 = 32 << 10;

/// What a run starts with, apart from its files.
pub struct Briefing {
    pub prompt: String,
    /// For a review, the commit that its diff starts from.
    pub merge_base: Option<Sha>,
    /// For the review of a fork, the paths that the fork changed.
    pub changed_by_a_fork: Vec<String>,
    /// What the operator is told of each attachment that the worker does not get.
    pub attachments_left_out: Vec<String>,
}

/// Returns the briefing for a fix, a revision or an investigation. The mirror must have the base.
pub async fn for_a_task(run: &RunContext<'_>) -> StageResult<Briefing> {
    let request = run.shared.store.request(run.job.id).await?;
    let git = PrivateGitDir::create(run.volume.dirs.private_git(), &run.repo.mirror, None)?;

    // A preset reads no instructions from the repository, so they come through the prompt.
    let notes = match run.repo.config.worker.harness {
        Harness::Custom => None,
        _ => git.notes_for_agents(&run.job.progress.base.commit).await?,
    };
    let background = Background {
        notes,
        template: pull_request_template(run).await?,
        test_output: output_of_failed_check(run).await,
        second_opinion: last_opinion(run).await?,
        own_review: own_review(run).await?,
        earlier_rounds: earlier_rounds(run).await?,
    };

    let attached = attached(run, &request).await?;
    let verify = verify_command(run);
    let policy = policy(run, &verify);
    Ok(Briefing {
        prompt: prompt::task(&run.job, &request, &attached, policy, background),
        attachments_left_out: describe_left_out(run, &attached.attachments),
        merge_base: None,
        changed_by_a_fork: Vec::new(),
    })
}

/// Fetches what a review is about, and returns the review's briefing.
pub async fn for_a_review(run: &RunContext<'_>) -> StageResult<Briefing> {
    let request = run.shared.store.request(run.job.id).await?;
    let diff = compare(run).await?;
    let earlier = last_review(run).await?;
    let since = match &earlier {
        Some(earlier) => diff_since(run, earlier, &diff.merge_base).await,
        None => None,
    };
    let attached = attached(run, &request).await?;

    let verify = verify_command(run);
    let policy = policy(run, &verify);
    let change = UnderReview {
        files: &diff.files,
        patch: &diff.patch,
        earlier: earlier.map(|earlier| earlier.review),
        since: since.as_deref(),
    };
    let prompt = prompt::review(&run.job, &request, &attached, policy, change)?;

    let mut changed_by_a_fork = Vec::new();
    if run.job.origin.is_fork() {
        changed_by_a_fork.extend(diff.files.into_iter().map(|file| file.path));
    }
    Ok(Briefing {
        prompt,
        merge_base: Some(diff.merge_base),
        changed_by_a_fork,
        attachments_left_out: describe_left_out(run, &attached.attachments),
    })
}

/// Writes the control files for a second opinion on `commit`, and returns their digests.
///
/// `run` is the reviewer's context, and its workspace must be filled.
pub async fn brief_for_a_second_opinion(
    run: &RunContext<'_>,
    commit: &Sha,
) -> StageResult<BTreeMap<String, Digest>> {
    let request = run.shared.store.request(run.job.id).await?;
    let attached = attached(run, &request).await?;

    let directory = run.volume.dirs.control();
    let patch = directory.join(sandbox::DIFF_FILE);
    let parent = run.job.progress.base_of_the_checks().commit.clone();
    let git = run.volume.dirs.git_workspace().private_git;
    let files = git.diff(&parent, commit, &patch, Binary::Named).await?;
    let change = UnderReview {
        files: &files,
        patch: &patch,
        earlier: last_opinion(run).await?,
        since: None,
    };

    // To the reviewer, this is a review of the commit. How the worker fared is not its business.
    let mut job = run.job.clone();
    job.origin.kind = Kind::Review;
    job.progress.base.commit = commit.clone();
    job.progress.next_run.last_failure = None;

    let prompt = prompt::second_opinion(&job, &request, &attached, policy(run, &None), change)?;
    let write = move || harness::write_control_files(&directory, &job, Some(&parent), &prompt);
    let controls = blocking(write).await;
    Ok(controls.context("cannot write the control files")?)
}

/// Returns the repository's template for pull requests, if the job opens a pull request.
pub async fn pull_request_template(run: &RunContext<'_>) -> Result<Option<String>, GitError> {
    let origin = &run.job.origin;
    if !origin.opens_a_pull_request() {
        return Ok(None);
    }
    let git = run.volume.dirs.git_workspace().private_git;
    git.pull_request_template(&run.job.progress.base.commit)
        .await
}

/// Adds the request's attachments to the control files, and says where the worker finds them.
async fn attached(run: &RunContext<'_>, request: &Request) -> StageResult<Attached> {
    let directory = match run.spec.confinement {
        Confinement::Host => run.volume.dirs.control(),
        Confinement::Isolated(_) => PathBuf::from(sandbox::CONTROL),
    };
    Ok(Attached {
        attachments: fetch_attachments(run, request).await?,
        directory,
    })
}

fn verify_command(run: &RunContext<'_>) -> Option<String> {
    Some(shell_words::join(&run.spec.verify.as_ref()?.command))
}

fn policy<'a>(run: &'a RunContext<'_>, verify: &'a Option<String>) -> Policy<'a> {
    Policy {
        instructions: run.worker().instructions.as_deref(),
        read_only: !run.spec.tier.lets_the_worker_write(),
        may_write_git: run.spec.may_write_git(),
        verify: verify.as_deref(),
        reproduce_timeout: run.repo.config.reviewer.reproduce_timeout,
        services: run.spec.confinement.services(),
        variables: &run.spec.env,
    }
}

/// Returns the end of the log of the check that the last attempt failed, with secrets masked.
async fn output_of_failed_check(run: &RunContext<'_>) -> Option<String> {
    let verification = run.job.progress.latest_run.verification.as_ref();
    let failed = verification.filter(|verification| verification.failure.is_some())?;

    end_of_log(run, failed.step, FAILED_CHECK_BYTES).await
}

/// Returns the second opinion on the changes that the run continues from, if they got one.
async fn last_opinion(run: &RunContext<'_>) -> store::Result<Option<Review>> {
    let Some(plan) = run.job.progress.next_run.starts_from.clone() else {
        return Ok(None);
    };
    let changes = run.shared.store.changes_of(plan).await?;
    let opinion = changes.and_then(|changes| changes.second_opinion);
    Ok(opinion.and_then(|opinion| opinion.review().cloned()))
}
