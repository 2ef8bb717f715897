//! The changes that many events share: entering a state.

use crate::domain::{
    job::{
        progress::Progress,
        recheck::Recheck,
        state::{Outcome, Reason, State},
    },
    plan::inspection::Alarm,
};

/// Moves the job to `state`, and clears all that described the state before.
pub fn enter(job: &mut Progress, state: State) {
    job.state = state;
    job.reason = None;
    job.outcome = None;
    job.detail = None;
    job.wait = None;
    job.gateway.held.clear();
    job.gate.recheck = None;
    job.latest_run.step = None;
    job.latest_run.worker_failure = None;
}

/// Moves the job to `state`, with a sentence that says why.
pub fn enter_because(job: &mut Progress, state: State, detail: String) {
    enter(job, state);
    job.detail = Some(detail);
}

/// Ends the job well.
pub fn finish(job: &mut Progress, outcome: Outcome) {
    enter(job, State::Done);
    job.outcome = Some(outcome);
}

/// Hands the job to an operator.
pub fn need_attention(job: &mut Progress, reason: Reason, detail: String) {
    enter_because(job, State::NeedsAttention, detail);
    job.reason = Some(reason);
}

/// Hands the job to an operator because of `alarms`. The first alarm gives the reason.
pub fn raise_alarms(job: &mut Progress, alarms: Vec<Alarm>) {
    enter(job, State::NeedsAttention);
    job.reason = alarms.first().map(|alarm| alarm.reason);
    job.detail = alarms.first().map(|alarm| alarm.text.clone());
    job.gate.alarms = alarms;
    job.gate.approval = None;
}

/// Makes the job wait for an operator. It needs attention if its plan has any `alarms`.
pub fn return_to_the_gate(job: &mut Progress, alarms: Vec<Alarm>) {
    if alarms.is_empty() {
        enter(job, State::AwaitingApproval);
        job.gate.alarms = alarms;
    } else {
        raise_alarms(job, alarms);
    }
}

/// Puts the job back at the gate with its old plan, if it was away for checks. Returns true if so.
pub fn abandon_recheck(job: &mut Progress, cause: &str) -> bool {
    let Some(Recheck {
        reason,
        detail,
        ended_as,
        ..
    }) = job.gate.recheck.take()
    else {
        return false;
    };

    let lost = format!("The checks of the new plan did not end ({cause})");
    match (ended_as, reason) {
        (Some(state), _) => enter_because(job, state, lost.clone()),
        (None, Some(reason)) => need_attention(job, reason, detail.unwrap_or_default()),
        (None, None) => enter(job, State::AwaitingApproval),
    }
    if job.gate.plan.is_some() {
        job.gate.outdated = Some(format!("{lost}, so the old plan stands."));
    }
    job.counts.setbacks = 0;
    true
}
