//! What moving a change to another base does to its job. No path here leads to another run.

use super::{
    enter::{enter_because, return_to_the_gate},
    plans::{check_is_current, keep_work, replace},
    refusal::Refusal,
};
use crate::domain::{
    ids::Digest,
    job::{
        progress::Progress,
        recheck::{MovedChange, Recheck},
        state::{Reason, State},
        verification::Verification,
    },
    plan::inspection::Alarm,
};

/// Takes the job from the gate, for the checks of its moved change.
pub fn begin(job: &mut Progress, from: &Digest, change: MovedChange) -> Result<(), Refusal> {
    check_is_current(job, from)?;
    let recheck = Recheck {
        reason: job.reason,
        detail: job.detail.clone(),
        change,
    };

    let branch = &recheck.change.base.branch;
    let detail = format!("the change was moved onto today's {branch}, and is checked again");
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
    } = change;
    replace(job, from, plan.clone())?;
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
