//! What a new plan does to a job, and what an operator can decide about a plan.

use std::mem::take;

use jiff::Timestamp;

use super::{
    enter::{enter, finish, raise_alarms, return_to_the_gate},
    failures::worker_failed,
    refusal::Refusal,
};
use crate::domain::{
    ids::Digest,
    job::{
        event::PlanDestination,
        progress::{Approval, Progress},
        state::{Outcome, Reason, State},
    },
    plan::inspection::Alarm,
    review::finding::Verdict,
};

/// Sends the job where its new plan goes.
pub fn planned(
    job: &mut Progress,
    plan: Digest,
    verdict: Option<Verdict>,
    destination: PlanDestination,
    now: Timestamp,
) {
    job.next_run.conflicts.clear();
    match destination {
        PlanDestination::Gate => enter(job, State::AwaitingApproval),
        PlanDestination::Deliver => finish(job, Outcome::Delivered),
        PlanDestination::Publish => {
            enter(job, State::Publishing);
            job.gate.approval = Some(Approval::Automatic);
        }
        PlanDestination::Quarantine { alarms } => {
            let failed_a_check = |alarm: &Alarm| alarm.reason == Reason::VerifyFailed;
            let verification = job.latest_run.verification.as_ref();
            let lost_a_service = verification.is_some_and(|checks| checks.lost_a_service);
            if alarms.iter().any(failed_a_check) && !lost_a_service {
                job.counts.attempts_spent += 1;
            }
            raise_alarms(job, alarms);
        }
        PlanDestination::Again {
            cause,
            attempts,
            backoff,
            continues,
        } => {
            worker_failed(job, cause, attempts, backoff, now);
            job.next_run.starts_from = continues.then_some(plan);
            // Such a plan never comes to the gate.
            return;
        }
    }

    job.gate.plan = Some(plan);
    job.latest_run.verdict = verdict;
    job.counts.setbacks = 0;
}

/// Remembers the plan that has the latest changes. A run can continue only from a `clean` plan.
pub fn keep_work(job: &mut Progress, plan: Digest, clean: bool) {
    job.next_run.work = Some(plan);
    job.next_run.may_continue = clean;
    if !clean {
        job.next_run.starts_from = None;
    }
}

/// Starts publishing, if `plan` is the job's plan and any alarm is overridden with a reason.
pub fn approve(
    job: &mut Progress,
    plan: &Digest,
    override_reason: Option<String>,
) -> Result<(), Refusal> {
    check_is_current(job, plan)?;

    let overrides = override_reason
        .as_ref()
        .is_some_and(|reason| !reason.trim().is_empty());
    match (job.reason, overrides) {
        (Some(reason), false) => return Err(Refusal::NeedsOverride(reason)),
        (None, true) => return Err(Refusal::NothingToOverride),
        (Some(_), true) | (None, false) => {}
    }

    // Only this reason is published. The audit log has the others.
    if job.reason == Some(Reason::MutationViolation) {
        job.gate.override_reason = override_reason;
    }
    enter(job, State::Publishing);
    job.gate.approval = Some(Approval::ByAPerson);
    job.counts.setbacks = 0;
    Ok(())
}

/// Stops publishing, since today's config raises `alarms`. The new alarms come first.
pub fn alarmed(job: &mut Progress, mut alarms: Vec<Alarm>) {
    let overridden = take(&mut job.gate.alarms);
    alarms.retain(|alarm| !overridden.contains(alarm));
    alarms.extend(overridden);

    raise_alarms(job, alarms);
    job.gate.workspace_removed = true;
    job.next_run.may_continue = false;
}

/// Puts `plan` in the place of the plan that it was made `from`.
pub fn replace(job: &mut Progress, from: &Digest, plan: Digest) -> Result<(), Refusal> {
    check_is_current(job, from)?;
    if *from == plan {
        return Err(Refusal::Unchanged);
    }
    job.gate.plan = Some(plan);
    Ok(())
}

/// Replaces the plan. If that mends what held the old plan up, the job goes back to the gate.
///
/// `base_branch` is the branch that the new plan is for, if the old plan was for another.
pub fn replan(
    job: &mut Progress,
    from: &Digest,
    plan: Digest,
    base_branch: Option<String>,
) -> Result<(), Refusal> {
    replace(job, from, plan)?;
    job.gate.writes = 0;
    job.gate.outdated = None;

    let is_mended = job.reason == Some(Reason::PublishRefused)
        || (job.reason == Some(Reason::Stale) && base_branch.is_some());
    if let Some(branch) = base_branch {
        job.base.branch = branch;
    }
    if is_mended {
        let alarms = take(&mut job.gate.alarms);
        job.gate.workspace_removed = true;
        return_to_the_gate(job, alarms);
    }
    Ok(())
}

/// Queues the job afresh, with all its attempts. Only what a next run needs is carried over.
pub fn retry(job: &mut Progress, note: Option<String>, continues: bool) -> Result<(), Refusal> {
    if continues && !can_continue(job) {
        return Err(Refusal::NothingToContinue);
    }

    let fresh = Progress::queued(job.base.clone());
    let old = std::mem::replace(job, fresh);
    job.run = old.run;
    job.counts.expired_runs = old.counts.expired_runs;
    job.gateway.denied = old.gateway.denied;
    job.gateway.allowed = old.gateway.allowed;

    let was_asking = old.reason == Some(Reason::Question);
    let question = old.latest_run.summary.filter(|_| was_asking);
    job.next_run.question = question.or(old.next_run.question);
    job.next_run.note = note.or(old.next_run.note);
    job.next_run.renew_base = true;
    job.next_run.work = old.next_run.work;
    job.next_run.merges = old.next_run.merges;
    job.next_run.answers = old.next_run.answers;

    if continues {
        job.next_run.may_continue = true;
        job.next_run.conflicts = old.next_run.conflicts;
        job.next_run.starts_from = job.next_run.work.clone();
        job.latest_run.verification = old.latest_run.verification;
    }
    Ok(())
}

/// Returns true if the job has changes that another run may start from.
pub fn can_continue(job: &Progress) -> bool {
    let is_stale = job.reason == Some(Reason::Stale);
    // Running out of budget says nothing against the changes.
    let is_suspect = job.is_quarantined() && job.reason != Some(Reason::BudgetExceeded);
    job.next_run.may_continue && !is_stale && !is_suspect
}

/// Refuses unless `plan` is the plan that the job has now.
fn check_is_current(job: &Progress, plan: &Digest) -> Result<(), Refusal> {
    match &job.gate.plan {
        None => Err(Refusal::NoPlan),
        Some(current) if current != plan => Err(Refusal::OtherPlan),
        Some(_) => Ok(()),
    }
}
