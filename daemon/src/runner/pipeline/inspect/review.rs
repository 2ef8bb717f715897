//! Inspects a review. The worker's verdict and findings become a comment and a status.

use std::collections::HashSet;

use anyhow::Context;

use super::propose::{Proposal, create_draft, destination_of_report, mask_secrets, propose};
use crate::{
    domain::{
        ids::{Digest, Subject},
        job::{Job, State},
        plan::{Action, Changes, Plan, inspection::Alarm, worker_result::WorkerResult},
        review::{Review, report::Report, reproduction::NotRun},
    },
    git::Binary,
    runner::pipeline::{
        check::{Reviewed, reproduce_findings, withhold_commands},
        context::RunContext,
        remarks,
        stage_error::StageResult,
    },
    state::layout::PATCH_FILE,
    store::{self, Store},
};

/// How many reviews of a pull request are searched for inline comments that were posted before.
const EARLIER_REVIEWS: u32 = 200;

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

    let report = Report {
        job,
        review: &review,
        summary: &result.summary,
        mutated: violation.is_some(),
        binary_files: files.iter().filter(|file| file.is_unreadable()).count(),
        installation: &store.installation,
        closing: &repo.config.workflow.conventions.closing(job),
    };
    let actions = match job.origin.number() {
        Some(number) if repo.publishes(spec) => {
            let style = repo.config.workflow.review.comment;
            report.actions(number, style, &posted_inline(store, job).await?)
        }
        _ => Vec::new(),
    };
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

/// Returns the keys of the findings that other reviews have posted inline, or are about to post.
async fn posted_inline(store: &Store, job: &Job) -> store::Result<HashSet<Digest>> {
    let mut keys = HashSet::new();
    for other in store.reviews_of_the_same_pull(job, EARLIER_REVIEWS).await? {
        let is_publishing = other.progress.state == State::Publishing;
        let gate = other.progress.gate;
        let Some(digest) = gate.plan.filter(|_| is_publishing || gate.writes > 0) else {
            continue;
        };
        let writes = store.writes(digest.clone()).await?;
        let Some(plan) = store.open_plan(digest).await? else {
            continue;
        };

        for (index, action) in plan.actions.into_iter().enumerate() {
            let write = writes.iter().find(|write| write.action == index);
            let is_posted = match write.and_then(|write| write.receipt.as_ref()) {
                Some(receipt) => !receipt.forgone,
                None => is_publishing,
            };
            if is_posted && let Action::InlineComments { comments, .. } = action {
                keys.extend(comments.into_iter().map(|comment| comment.key));
            }
        }
    }
    Ok(keys)
}
