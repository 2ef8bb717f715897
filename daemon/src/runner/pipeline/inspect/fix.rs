//! Inspects a fix or a revision. The changes in the workspace become a commit.

use super::{
    answers::{end_without_a_change, replies},
    change::{Change, Committed, capture_workspace, commit_and_inspect},
    propose::{Proposal, create_draft, mask_secrets, propose},
    second_opinion::second_opinion,
};
use crate::{
    domain::{
        ids::Sha,
        job::{Approval, Event, Job, Kind, PlanDestination, Reason},
        plan::{
            Changes, Plan,
            inspection::Alarm,
            proposal::{Texts, commit_message},
            worker_result::WorkerResult,
        },
        review::opinion::{Opinion, OpinionVerdict},
        text::untrusted::Untrusted,
    },
    git::{Capture, CaptureError},
    runner::{
        pipeline::{
            check::run_checks,
            context::RunContext,
            prepare::pull_request_template,
            stage_error::{StageError, StageResult},
            upstream::known_branches,
        },
        shared::{
            history::has_passed, inspection::has_unresolved_conflicts, merging::start_of_change,
        },
    },
    store::{self, SubjectKey},
};

/// What the operator is told when the change fails just as the base does.
const HOPELESS: &str = ", so Cordon spent no more attempts. If the tests cannot pass here, mend \
                        `verify` or the base. Otherwise retry with a note";

/// Commits the worker's changes, has that commit checked and reviewed, and makes the plan.
pub async fn inspect_fix(run: &mut RunContext<'_>, result: WorkerResult) -> StageResult<Job> {
    if !run.spec.tier.lets_the_worker_write() && result.patch.is_none() {
        return deliver_summary(run, result.summary).await;
    }

    mask_title(run);
    let closing = run.repo.config.workflow.conventions.closing(&run.job);
    let written = commit_message(&run.job, &result, &closing);
    let message = run.repo.config.commits.message(&written, None);
    let Capture { tree, remarks } = run.unless_cancelled(capture(run, &result)).await?;
    let Some(tree) = tree else {
        return end_without_a_change(run, result, remarks).await;
    };
    let committing = commit(run, &result, &tree, remarks, &message.text);
    let mut change = run.unless_cancelled(committing).await?;

    let git = run.volume.dirs.git_workspace().private_git;
    if has_unresolved_conflicts(&run.job, &git, &change.commit, &change.draft).await? {
        let cause = "the worker left git's conflict markers in a file".into();
        return Err(StageError::ends(
            run.worker_failed(cause, Some(result.summary)),
        ));
    }

    // `setup` may reach hosts that the worker could not. It would run the worker's code right
    // beside the secret.
    if !change.changes.adds_a_secret {
        run.job = run_checks(run, &change.commit, &change.draft).await?;
        mask_title(run);
        add_second_opinion(run, &mut change).await?;
    }
    let Change {
        commit,
        draft,
        mut changes,
        mut alarms,
    } = change;

    let publishes = run.repo.publishes(&run.spec);
    let mut plan = if publishes {
        let plan = plan_to_publish(run, &result, commit, changes.second_opinion.as_ref()).await?;
        plan.with_message(message)
    } else {
        Plan::for_the_operator(&run.job, commit)
    };

    alarms.extend(mask_secrets(run, &mut plan, result.secret));
    alarms.sort_by_key(|alarm| alarm.reason != Reason::SecretFound);
    changes.clean = Some(alarms.is_empty());
    if !publishes {
        changes.remarks.extend(alarms.iter().map(Alarm::caution));
    }

    let destination = destination(run, alarms, changes.second_opinion.as_ref(), publishes);
    if matches!(destination, PlanDestination::Publish) {
        plan.state_approval(Approval::Automatic);
    }
    propose(
        run,
        Proposal {
            plan,
            draft,
            changes,
            summary: result.summary,
            destination,
        },
    )
    .await
}

/// Gets a second opinion, if the config asks for one. None is paid for on a change that fails,
/// or on one that git alone has made.
async fn add_second_opinion(run: &mut RunContext<'_>, change: &mut Change) -> StageResult<()> {
    let verification = run.job.verification();
    let fails = verification.is_some_and(|checks| checks.failure.is_some());
    if fails || run.job.progress.latest_run.had_no_agent {
        return Ok(());
    }

    if let Some(opinion) = second_opinion(run, change).await? {
        let verdict = opinion.verdict();
        run.job = run.apply(Event::SecondOpinionEnded { verdict }).await?;
        mask_title(run);
        change.changes.second_opinion = Some(opinion);
    }
    Ok(())
}

/// The job's title stands in for a title or a commit message that the worker did not give.
fn mask_title(run: &mut RunContext<'_>) {
    let scanner = run.scanner();
    run.job.origin.title.mask(&scanner);
}

/// Reads the changes from the workspace. A worker that cannot write gives a patch instead.
async fn capture(run: &RunContext<'_>, result: &WorkerResult) -> StageResult<Capture> {
    let progress = &run.job.progress;
    let workspace = run.volume.dirs.git_workspace();
    let git = &workspace.private_git;
    if progress.latest_run.had_no_agent {
        let merged = start_of_change(git, progress).await?;
        return Ok(Capture {
            tree: Some(git.tree_of(&merged).await?),
            remarks: Vec::new(),
        });
    }

    let capture = match &result.patch {
        Some(patch) if !run.spec.tier.lets_the_worker_write() => {
            workspace.capture_patch(patch, &progress.base.commit).await
        }
        _ => capture_workspace(run).await,
    };
    let mut capture = capture.map_err(|error| match &error {
        CaptureError::TooLarge(detail) => oversized(result, detail.clone()),
        CaptureError::Unstorable(from_git) => {
            let failed = run.worker_failed(error.to_string(), Some(result.summary.clone()));
            run.blame_unless_damaged(StageError::ends(failed), from_git)
        }
        CaptureError::Git(_) | CaptureError::Io(_) => anyhow::Error::from(error)
            .context("cannot read the workspace")
            .into(),
    })?;

    // A merge is a change even if every conflict is resolved in favour of the pull request.
    if capture.tree.is_none() && progress.next_run.merges.is_some() {
        capture.tree = Some(git.tree_of(&progress.base.commit).await?);
    }
    Ok(capture)
}

async fn commit(
    run: &RunContext<'_>,
    result: &WorkerResult,
    tree: &Sha,
    remarks: Vec<String>,
    message: &str,
) -> StageResult<Change> {
    match commit_and_inspect(run, tree, remarks, message).await? {
        Committed::Inspected(change) => Ok(*change),
        Committed::TooLarge(detail) => Err(oversized(result, detail)),
    }
}

fn oversized(result: &WorkerResult, detail: String) -> StageError {
    StageError::ends(Event::Flagged {
        reason: Reason::OversizedChange,
        detail,
        summary: Some(result.summary.clone()),
    })
}

async fn plan_to_publish(
    run: &RunContext<'_>,
    result: &WorkerResult,
    commit: Sha,
    opinion: Option<&Opinion>,
) -> StageResult<Plan> {
    let mut template = pull_request_template(run).await?.map(Untrusted::from);
    // A secret in the template was in the repository already, so it raises no alarm.
    if let Some(template) = &mut template {
        template.mask(&run.scanner());
    }

    let conventions = &run.repo.config.workflow.conventions;
    let closing = conventions.closing(&run.job);
    let mut texts = Texts::new(&run.job, &run.spec, result, template, &closing);
    texts.replies = replies(run, result).await?;
    let installation = &run.shared.store.installation;
    let mut plan = Plan::for_change(&run.job, texts, commit, conventions, installation);

    // An opinion on files that `setup` had changed does not stand in for a review of the commit.
    let opinion = opinion.filter(|opinion| opinion.verdict() != OpinionVerdict::InDoubt);
    if let Some(review) = opinion.and_then(Opinion::review)
        && stands_in_for_a_review(run).await?
    {
        plan.add_status(&run.job, review);
    }

    if plan.new_branch().is_some() {
        plan.choose_free_name(&known_branches(run).await);
    }
    Ok(plan)
}

/// Returns true if a second opinion on the run's change settles the review of its pull request.
async fn stands_in_for_a_review(run: &RunContext<'_>) -> store::Result<bool> {
    let Job {
        origin, progress, ..
    } = &run.job;
    if !run.repo.config.workflow.review.enabled || !origin.is_on_a_forge() {
        return Ok(false);
    }

    // The opinion on a revision has seen only what is new, so the rest must have passed already.
    let is_a_revision = origin.kind == Kind::Revise && !origin.merges_the_base;
    match SubjectKey::of(origin).filter(|_| is_a_revision) {
        Some(pull) => has_passed(&run.shared.store, pull, &progress.base.commit).await,
        None => Ok(true),
    }
}

/// Ends a job whose result is only words.
async fn deliver_summary(run: &RunContext<'_>, summary: Untrusted) -> StageResult<Job> {
    let proposal = Proposal {
        plan: Plan::for_the_operator(&run.job, run.job.progress.base.commit.clone()),
        draft: create_draft(run).await?,
        changes: Changes::default(),
        summary,
        destination: PlanDestination::Deliver,
    };
    propose(run, proposal).await
}

/// Returns where the plan of a change goes, given its alarms, its checks and its second opinion.
fn destination(
    run: &RunContext<'_>,
    mut alarms: Vec<Alarm>,
    opinion: Option<&Opinion>,
    publishes: bool,
) -> PlanDestination {
    let RunContext { repo, job, .. } = run;
    let verification = job.verification();
    let fault = verification.and_then(|verification| verification.fault());

    let is_hopeless = verification.is_some_and(|checks| checks.fails_like_the_base);
    let lost_a_service = verification.is_some_and(|checks| checks.lost_a_service);
    let may_run_again = alarms.is_empty()
        && !is_hopeless
        && !lost_a_service
        && !job.progress.gateway.wrote_outside
        && !run.is_the_last_attempt();
    // A worker that can only advise has no workspace in which to go on from its changes.
    let can_mend = run.spec.tier.lets_the_worker_write();
    let objection = opinion.and_then(Opinion::objection).filter(|_| can_mend);
    if may_run_again && let Some(cause) = fault.clone().or(objection) {
        return PlanDestination::Again {
            cause,
            attempts: repo.config.worker.attempts,
            backoff: repo.config.worker.retry_backoff,
            // Changes that break `setup` would keep the next worker from starting.
            continues: verification.is_none_or(|verification| !verification.breaks_setup),
        };
    }

    // Where nothing is published, an alarm rules out another attempt, but it stops nothing else.
    if !publishes {
        alarms.clear();
    }
    let advice = if is_hopeless { HOPELESS } else { "" };
    alarms.extend(fault.map(|text| Alarm {
        reason: Reason::VerifyFailed,
        text: text + advice,
    }));

    if !alarms.is_empty() {
        PlanDestination::Quarantine { alarms }
    } else if !publishes {
        PlanDestination::Deliver
    } else if repo.config.auto_approval.covers(job, &run.spec, None) {
        PlanDestination::Publish
    } else {
        PlanDestination::Gate
    }
}
