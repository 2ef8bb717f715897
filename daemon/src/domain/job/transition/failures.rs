//! What a failure costs a job, and how long the job then waits.

use std::time::Duration;

use jiff::Timestamp;

use super::enter::{abandon_recheck, enter, enter_because, need_attention};
use crate::domain::job::{
    progress::{Progress, Wait},
    state::{Reason, State},
};

/// A worker can provoke infrastructure failures, so they are not forgiven for ever.
const MAX_RUNS_LOST: u32 = 3;
/// This many delays take about 25 minutes. After them the run counts as lost.
const MAX_DELAYS: u32 = 12;
const FIRST_SETBACK: Duration = Duration::from_secs(1);
const LONGEST_SETBACK: Duration = Duration::from_secs(5 * 60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60 * 60);

/// Spends an attempt. The job is queued again if it has another attempt, and fails otherwise.
pub fn worker_failed(
    job: &mut Progress,
    cause: String,
    attempts: u32,
    backoff: Duration,
    now: Timestamp,
) {
    if has_written_outside(job) {
        return refuse_to_repeat(job, &cause);
    }

    // `setup` may have failed on the very changes that the run started from. But an operator who
    // asked only to have conflicts resolved does not want to pay for the whole task again.
    if job.state == State::Preparing && job.next_run.conflicts.is_empty() {
        job.next_run.starts_from = None;
    }
    job.next_run.last_failure = Some(cause.clone().into());

    let pause = doubled(backoff, job.counts.attempts_spent, LONGEST_BACKOFF);
    job.counts.attempts_spent += 1;
    let spent = job.counts.attempts_spent;
    if spent >= attempts {
        return enter_because(job, State::Failed, cause);
    }

    enter(job, State::Queued);
    job.wait = Some(Wait {
        until: now + pause,
        cause: format!("attempt {spent} of {attempts} failed: {cause}"),
    });
}

/// Makes the job wait and start again, without spending an attempt.
pub fn infrastructure_failed(
    job: &mut Progress,
    cause: String,
    not_before: Option<Timestamp>,
    now: Timestamp,
) {
    if abandon_recheck(job, &cause) {
        return;
    }
    if has_written_outside(job) {
        return refuse_to_repeat(job, &cause);
    }

    let a_step_had_begun = worker_has_started(job) || job.latest_run.step.is_some();
    if a_step_had_begun {
        job.counts.runs_lost += 1;
    }
    if job.counts.runs_lost >= MAX_RUNS_LOST {
        let detail = format!("{} runs were lost. The last: {cause}", job.counts.runs_lost);
        return need_attention(job, Reason::RunsLost, detail);
    }

    match job.state {
        // The plan stands, so the agent does not run again.
        State::Publishing => enter(job, State::Publishing),
        _ => enter(job, State::Queued),
    }
    set_back(job, cause, not_before, now);
}

/// Makes the inspection wait, and keeps the worker's work for it. A run that has no work yet goes
/// back to the queue, and is not counted as lost.
pub fn delayed(job: &mut Progress, cause: String, not_before: Option<Timestamp>, now: Timestamp) {
    if job.state == State::Preparing {
        enter(job, State::Queued);
        set_back(job, cause, not_before, now);
    } else if job.counts.setbacks >= MAX_DELAYS {
        infrastructure_failed(job, cause, not_before, now);
    } else {
        set_back(job, cause, not_before, now);
    }
}

/// Queues the job again at once.
pub fn interrupted(job: &mut Progress) {
    if abandon_recheck(job, "they were interrupted") {
        return;
    }
    if has_written_outside(job) {
        refuse_to_repeat(job, "the run was interrupted");
    } else {
        enter(job, State::Queued);
    }
}

/// Queues the job again, and counts nothing against it.
pub fn suspended(job: &mut Progress, cause: &str) {
    if has_written_outside(job) {
        refuse_to_repeat(job, cause);
    } else {
        enter(job, State::Queued);
    }
}

fn worker_has_started(job: &Progress) -> bool {
    matches!(job.state, State::Running | State::Inspecting)
}

fn has_written_outside(job: &Progress) -> bool {
    worker_has_started(job) && job.gateway.wrote_outside
}

/// Another run could make the same write again, so an operator must ask for that run.
fn refuse_to_repeat(job: &mut Progress, cause: &str) {
    let detail = format!(
        "{cause}. The run wrote through a credential route, so it is not repeated unless you \
         retry it"
    );
    need_attention(job, Reason::WroteOutside, detail);
}

fn set_back(job: &mut Progress, cause: String, not_before: Option<Timestamp>, now: Timestamp) {
    let pause = doubled(FIRST_SETBACK, job.counts.setbacks, LONGEST_SETBACK);
    job.counts.setbacks += 1;
    job.wait = Some(Wait {
        until: not_before.unwrap_or(now + pause),
        cause,
    });
}

/// Doubles `first` so many `times`, up to `longest`. The result is never less than `first`.
fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    let factor = 2u32.saturating_pow(times);
    first.saturating_mul(factor).min(longest.max(first))
}
