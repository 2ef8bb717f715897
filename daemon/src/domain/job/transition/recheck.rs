//! What moving, merging or amending does to a job. Only a conflict can lead to another run.

use super::{
    enter::{enter_because, return_to_the_gate},
    plans::{keep_work, retry},
    refusal::Refusal,
};
use crate::domain::{
    ids::Digest,
    job::{
        base::Base,
        progress::Progress,
        recheck::{MovedChange, Recheck},
        state::{Reason, State},
        verification::Verification,
    },
    plan::inspection::Alarm,
    text::untrusted::Untrusted,
};

/// Takes the job from the gate, for the checks of its moved change.
pub fn begin(job: &mut Progress, from: &Digest, change: MovedChange) -> Result<(), Refusal> {
    check_is_in_hand(job, from)?;
    let recheck = Recheck {
        ended_as: Some(job.state).filter(|state| !state.is_open()),
        reason: job.reason,
        detail: job.detail.clone(),
        change,
    };

    let branch = &recheck.change.base.branch;
    let detail = if recheck.change.base == job.base {
        "the new plan is being checked".into()
    } else {
        format!("the change was moved onto today's {branch}, and is checked again")
    };
    job.gate.workspace_removed = !job.is_quarantined();
    enter_because(job, State::Inspecting, detail);
    job.gate.recheck = Some(recheck);
    job.counts.setbacks = 0;
    Ok(())
}

/// Makes the moved change the job's plan, which then waits for an operator.
pub fn finish(
    job: &mut Progress,
    from: &Digest,
    change: MovedChange,
    verification: Option<Verification>,
) -> Result<(), Refusal> {
    let MovedChange {
        plan,
        base,
        mut alarms,
        what: _,
    } = change;
    check_is_in_hand(job, from)?;
    if *from == plan {
        return Err(Refusal::Unchanged);
    }
    job.gate.plan = Some(plan.clone());
    job.next_run.conflicts.clear();
    // A retry that continues puts these files on the job's base, so the two must change together.
    keep_work(job, plan, alarms.is_empty());
    job.base = base;

    let fault = verification.as_ref().and_then(Verification::fault);
    alarms.extend(fault.map(|text| Alarm {
        reason: Reason::VerifyFailed,
        text,
    }));
    job.latest_run.verification = verification;

    if job.gate.recheck.is_none() {
        job.gate.workspace_removed = !job.is_quarantined();
    }
    job.gate.writes = 0;
    job.gate.conflict = None;
    job.gate.outdated = None;
    job.counts.setbacks = 0;
    return_to_the_gate(job, alarms);
    Ok(())
}

/// Queues a run that starts from `work`, which is the change on `base` with its conflicts marked.
pub fn resolve(
    job: &mut Progress,
    from: &Digest,
    work: Digest,
    base: Base,
    conflicts: Vec<Untrusted>,
) -> Result<(), Refusal> {
    check_is_in_hand(job, from)?;
    // Being stale says nothing against the change, which now has a base that exists.
    job.reason = job.reason.filter(|reason| *reason != Reason::Stale);
    job.next_run.work = Some(work);
    retry(job, None, true)?;

    job.base = base;
    job.next_run.conflicts = conflicts;
    job.latest_run.verification = None;
    Ok(())
}

/// Makes the job's commit a merge of `merges`. With `conflicts`, the run starts from `work`.
pub fn merge(job: &mut Progress, merges: Base, work: Option<Digest>, conflicts: Vec<Untrusted>) {
    let next_run = &mut job.next_run;
    next_run.merges = Some(merges);
    next_run.starts_from = work;
    next_run.conflicts = conflicts;

    // The files of an earlier merge would undo what the base has gained since.
    next_run.work = None;
    next_run.may_continue = false;
}

fn check_is_in_hand(job: &Progress, from: &Digest) -> Result<(), Refusal> {
    match job.plan_or_work() {
        None => Err(Refusal::NoPlan),
        Some(current) if current != from => Err(Refusal::OtherPlan),
        Some(_) => Ok(()),
    }
}
