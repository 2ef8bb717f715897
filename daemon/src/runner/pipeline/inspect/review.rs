//! Inspects a review. The worker's verdict and findings become a comment and a status.

use anyhow::Context;

use super::propose::{Proposal, create_draft, destination_of_report, mask_secrets, propose};
use crate::{
    domain::{
        ids::Subject,
        job::Job,
        plan::{Changes, Plan, inspection::Alarm, worker_result::WorkerResult},
        review::{Review, reproduction::NotRun},
    },
    git::Binary,
    runner::pipeline::{
        check::{Reviewed, reproduce_findings, withhold_commands},
        context::RunContext,
        remarks,
        stage_error::StageResult,
    },
    runner::shared::{
        history::latest_review,
        review_plan::{ReviewToPost, writes_of},
    },
    state::layout::PATCH_FILE,
    store::{self, SubjectKey},
};

/// Makes the review's plan. `violation` is the alarm of the mutation check, if it gave one.
pub async fn inspect_review(
    run: &RunContext<'_>,
    result: WorkerResult,
    violation: Option<Alarm>,
) -> StageResult<Job> {
    let RunContext {
        repo, job, spec, ..
    } = run;
    let store = &run.shared.store;
    let claimed_verdict = result.verdict.context("the result has no verdict")?;
    let merge_base = job
        .progress
        .latest_run
        .merge_base
        .clone()
        .context("the run has no merge base")?;

    // The diff and the code come from the commits, which the worker could not touch.
    let git = run.volume.dirs.git_workspace().private_git;
    let head = &job.progress.base.commit;
    let draft = create_draft(run).await?;
    let patch = draft.join(PATCH_FILE);
    let mut review = Review::new(claimed_verdict, result.findings, merge_base.clone());
    compare_with_what_was_posted(run, &mut review).await?;
    let reading = async {
        let files = git.diff(&merge_base, head, &patch, Binary::Named).await?;
        git.locate_findings(&mut review.findings, head, &files, &patch)
            .await?;
        Ok(files)
    };
    let files = run.unless_cancelled(reading).await?;

    if violation.is_some() {
        withhold_commands(&mut review, NotRun::ReviewerMutated);
    }
    let mut changed_by_a_fork = Vec::new();
    if job.origin.is_fork() {
        changed_by_a_fork.extend(files.iter().map(|file| file.path.clone()));
    }
    let reviewed = Reviewed {
        head,
        changed_by_a_fork: &changed_by_a_fork,
    };
    reproduce_findings(run, &mut review, reviewed).await?;

    let to_post = ReviewToPost {
        review: &review,
        summary: &result.summary,
        mutated: violation.is_some(),
        files: &files,
    };
    let mut actions = Vec::new();
    if repo.publishes(spec) {
        actions = writes_of(run.shared, repo, job, to_post).await?;
    }
    let mut plan = Plan::for_review(job, &review, actions);

    let mut is_auto_approved = repo
        .config
        .auto_approval
        .covers(job, spec, Some(review.verdict));
    let mut remarks = Vec::new();
    // A status belongs to a commit, so this verdict would replace that of the other pull request.
    if let Some(number) = store.other_review_of_commit(job).await? {
        let other = repo.forge.reference(Subject::Pull(number));
        remarks.push(format!(
            "{other} has the same commit, and so shares its status."
        ));
        is_auto_approved = false;
    }
    remarks.extend(remarks::read(run).await);

    let secret = mask_secrets(run, &mut plan, result.secret);
    let proposal = Proposal {
        destination: destination_of_report(&plan, violation, secret, is_auto_approved),
        plan,
        draft,
        changes: Changes {
            files,
            remarks,
            review: Some(review),
            ..Changes::default()
        },
        summary: result.summary,
    };
    propose(run, proposal).await
}

/// Notes which of the findings that people last saw are fixed, and which remain.
async fn compare_with_what_was_posted(
    run: &RunContext<'_>,
    review: &mut Review,
) -> store::Result<()> {
    let job = &run.job;
    let Some(pull) = SubjectKey::of(&job.origin) else {
        return Ok(());
    };
    let was_posted = |other: &Job| other.id < job.id && other.progress.gate.writes > 0;
    let posted = latest_review(&run.shared.store, pull, was_posted).await?;

    // If the code is the same, a finding that is not reported again has not been fixed.
    if let Some(past) = posted.filter(|past| past.commit != job.progress.base.commit) {
        review.compare_with(&past.review, past.commit);
    }
    Ok(())
}
