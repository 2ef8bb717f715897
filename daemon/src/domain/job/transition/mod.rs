//! The one function that moves a job. It is pure, so it can also say what an event would do.

mod enter;
mod failures;
mod gateway;
mod plans;
mod questions;
mod recheck;
mod refusal;

use enter::{abandon_recheck, enter, enter_because, finish, need_attention};
pub use gateway::MAX_DENIED;
use jiff::Timestamp;
pub use refusal::Refusal;

use super::{
    event::Event,
    progress::Progress,
    state::{Outcome, Reason, State},
};

/// Returns the job's progress after `event`, or the reason that the event cannot happen now.
pub fn transition(before: &Progress, event: &Event, now: Timestamp) -> Result<Progress, Refusal> {
    if would_contradict_a_write(before, event) {
        return Err(Refusal::HasPublished);
    }
    if !can_happen(before, event) {
        return Err(Refusal::WrongState(before.state));
    }

    let mut job = before.clone();
    apply(&mut job, event.clone(), now)?;
    Ok(job)
}

/// Returns true if people may have seen a write on the forge that `event` would take back.
fn would_contradict_a_write(job: &Progress, event: &Event) -> bool {
    match event {
        // A job that is still under way is refused for its state, which is the plainer reason.
        Event::Retried { .. } => job.gate.writes > 0 && can_happen(job, event),
        Event::Withdrawn { .. } | Event::Edited { .. } | Event::ResolutionAsked { .. } => {
            job.gate.writes > 0
        }
        // The first write is the push. Only the writes after it tell people about the change.
        Event::Replanned { .. } | Event::RecheckBegun { .. } | Event::Rebased { .. } => {
            job.gate.writes > 1
        }
        _ => false,
    }
}

/// The table of the states in which each event can happen.
fn can_happen(job: &Progress, event: &Event) -> bool {
    use State::*;

    let state = job.state;
    let is_at_the_gate = State::AT_THE_GATE.contains(&state);
    let is_moving = State::MOVING.contains(&state);
    let has_a_change_in_hand = is_at_the_gate || job.unfinished_work().is_some();

    match event {
        Event::Scheduled => state == Queued,
        Event::BaseRenewed { .. }
        | Event::RequestRenewed { .. }
        | Event::MergedCleanly { .. }
        | Event::MergeConflicted { .. }
        | Event::Started { .. } => state == Preparing,
        Event::StepBegun { .. } | Event::NothingChanged { .. } => {
            matches!(state, Preparing | Inspecting)
        }
        Event::Exited { .. } | Event::WriteHeld { .. } | Event::WriteAnswered { .. } => {
            state == Running
        }
        Event::WorkKept { .. } => matches!(state, Running | Inspecting | Killed),
        Event::Verified { .. }
        | Event::SecondOpinionEnded { .. }
        | Event::Planned { .. }
        | Event::AnswersPlanned { .. }
        | Event::QuestionMasked => state == Inspecting,
        Event::Delayed { .. } => matches!(state, Preparing | Inspecting),

        Event::WorkerFailed { .. } | Event::Interrupted | Event::Suspended { .. } => {
            state.is_in_a_run()
        }
        Event::InfrastructureFailed { .. } => is_moving,
        Event::Flagged { reason, .. } => {
            is_moving || (state == AwaitingApproval && *reason == Reason::Stale)
        }
        Event::QuestionApproved { .. }
        | Event::QuestionRefused { .. }
        | Event::AnswersOffered { .. }
        | Event::Answered { .. } => job.reason == Some(Reason::Question),

        Event::BaseMoved { .. } | Event::Edited { .. } | Event::Replanned { .. } => is_at_the_gate,
        Event::RecheckBegun { .. } | Event::ResolutionAsked { .. } => has_a_change_in_hand,
        Event::Rebased { .. } => has_a_change_in_hand || job.gate.recheck.is_some(),
        // A killed job has a plan only if it was killed while it published. It can then go on.
        Event::Approved { .. } => is_at_the_gate || state == Killed,
        Event::ApprovalLapsed { .. }
        | Event::Alarmed { .. }
        | Event::WriteBegun { .. }
        | Event::Published
        | Event::Delivered => state == Publishing,

        Event::Retried { .. } => state != Queued && !is_moving,
        Event::Discarded => is_at_the_gate || matches!(state, Queued | Failed | Killed),
        Event::Killed => state == Queued || is_moving,
        Event::Withdrawn { .. } | Event::Superseded { .. } => state.is_open(),
        Event::Expired => job.is_settled(),

        // What was on its way when the job was killed still has an end to record.
        Event::WriteLanded { .. }
        | Event::WriteSkipped { .. }
        | Event::WriteAbsent { .. }
        | Event::WriteLapsed { .. }
        | Event::Denied { .. }
        | Event::Allowed { .. } => true,
    }
}

/// Makes the changes of an event that can happen in the job's state.
fn apply(job: &mut Progress, event: Event, now: Timestamp) -> Result<(), Refusal> {
    match event {
        Event::Scheduled => {
            enter(job, State::Preparing);
            job.run += 1;
            job.latest_run.merge_base = None;
            job.latest_run.second_opinion = None;
            job.latest_run.had_no_agent = false;
            job.gate.conflict = None;
        }
        Event::BaseRenewed { base } => {
            job.base = base;
            job.next_run.renew_base = false;
        }
        // The request and its strangers are not a part of the progress.
        Event::RequestRenewed { .. } => {}
        Event::MergedCleanly { merges } => {
            recheck::merge(job, merges, None, Vec::new());
            enter(job, State::Inspecting);
            job.latest_run.had_no_agent = true;
            job.counts.setbacks = 0;
        }
        Event::MergeConflicted {
            merges,
            work,
            conflicts,
        } => recheck::merge(job, merges, Some(work), conflicts),
        Event::StepBegun { step } => {
            job.latest_run.step = Some(step);
            job.wait = None;
        }
        Event::Started {
            controls,
            merge_base,
            attachments_left_out,
        } => {
            enter(job, State::Running);
            job.latest_run.controls = controls;
            job.latest_run.merge_base = merge_base;
            job.latest_run.attachments_left_out = attachments_left_out;
            job.latest_run.summary = None;
            job.counts.setbacks = 0;
        }
        Event::Exited { failure, outage } => {
            enter(job, State::Inspecting);
            job.detail = failure.clone();
            job.latest_run.worker_failure = failure;
            job.latest_run.outage = outage;
            job.counts.setbacks = 0;
        }
        Event::Verified { verification } => job.latest_run.verification = Some(verification),
        Event::SecondOpinionEnded { verdict } => job.latest_run.second_opinion = Some(verdict),
        Event::WorkKept {
            plan,
            clean,
            continues,
        } => {
            if continues {
                job.next_run.starts_from = Some(plan.clone());
            }
            plans::keep_work(job, plan, clean);
        }
        Event::Planned {
            plan,
            summary,
            verdict,
            destination,
            clean,
        } => {
            job.latest_run.summary = Some(summary);
            plans::planned(job, plan.clone(), verdict, destination, now);
            if let Some(clean) = clean {
                plans::keep_work(job, plan, clean);
            }
        }
        Event::AnswersPlanned {
            plan,
            summary,
            destination,
        } => {
            job.latest_run.summary = Some(summary);
            plans::planned(job, plan, None, destination, now);
            job.gate.only_answers = true;
        }
        Event::NothingChanged { summary, remarks } => {
            finish(job, Outcome::NoChange);
            job.detail = Some(remarks.join(". ")).filter(|remarks| !remarks.is_empty());
            job.latest_run.summary = Some(summary);
        }

        Event::WorkerFailed {
            cause,
            summary,
            attempts,
            backoff,
        } => {
            job.latest_run.summary = summary;
            failures::worker_failed(job, cause, attempts, backoff, now);
        }
        Event::InfrastructureFailed { cause, not_before } => {
            failures::infrastructure_failed(job, cause, not_before, now);
        }
        Event::Delayed { cause, not_before } => failures::delayed(job, cause, not_before, now),
        Event::Interrupted => failures::interrupted(job),
        Event::Suspended { cause } => failures::suspended(job, &cause),
        Event::Flagged {
            reason,
            detail,
            summary,
        } => {
            // A plan that goes stale at the gate keeps all that its run recorded.
            if job.state != State::AwaitingApproval {
                job.gate.approval = None;
                if summary.is_some() {
                    job.latest_run.summary = summary;
                }
            }
            need_attention(job, reason, detail);
        }

        Event::QuestionMasked => job.gate.asking.had_a_secret = true,
        Event::QuestionApproved { asked_in, .. } => questions::approve(job, asked_in)?,
        Event::QuestionRefused { why } => questions::refuse(job, &why),
        Event::AnswersOffered { answers, .. } => job.gate.asking.offered = answers,
        Event::Answered { note, answers, .. } => questions::answer(job, note, answers)?,

        Event::Denied { destination } => gateway::deny(&mut job.gateway, destination),
        Event::Allowed { destination } => gateway::allow(&mut job.gateway, destination)?,
        Event::WriteHeld { request } => job.gateway.held.push(request),
        Event::WriteAnswered { id, approved } => gateway::answer(&mut job.gateway, &id, approved)?,
        // `wrote_outside` stays set, since an earlier write of the run may have been sent.
        Event::WriteLapsed { .. } => {}

        Event::BaseMoved { conflict, outdated } => {
            job.gate.conflict = conflict;
            job.gate.outdated = outdated;
        }
        Event::Edited { from, plan, edited } => {
            plans::replace(job, &from, plan)?;
            let run = &mut job.latest_run;
            run.summary = edited.summary.or(run.summary.take());
            run.verdict = edited.verdict.or(run.verdict);
        }
        Event::ResolutionAsked {
            from,
            work,
            base,
            conflicts,
        } => recheck::resolve(job, &from, work, base, conflicts)?,
        Event::Replanned {
            from,
            plan,
            base_branch,
        } => plans::replan(job, &from, plan, base_branch)?,
        Event::RecheckBegun { from, change } => recheck::begin(job, &from, change)?,
        Event::Rebased {
            from,
            change,
            verification,
        } => recheck::finish(job, &from, change, verification)?,
        Event::Approved {
            plan,
            override_reason,
        } => plans::approve(job, &plan, override_reason)?,
        Event::ApprovalLapsed { plan } => {
            enter(job, State::AwaitingApproval);
            job.gate.plan = plan.or(job.gate.plan.take());
            job.gate.approval = None;
        }
        Event::Alarmed { alarms, plan } => {
            job.gate.plan = plan.or(job.gate.plan.take());
            plans::alarmed(job, alarms);
        }

        Event::WriteBegun { .. } => {
            job.gate.writes += 1;
            job.wait = None;
        }
        Event::WriteLanded { .. } => job.counts.setbacks = 0,
        Event::WriteSkipped { what, .. } => {
            job.gate.skipped.push(what);
            job.counts.setbacks = 0;
        }
        Event::WriteAbsent { .. } => job.gate.writes = job.gate.writes.saturating_sub(1),
        Event::Published => {
            finish(job, Outcome::Published);
            if !job.gate.skipped.is_empty() {
                job.detail = Some(format!(
                    "Cordon skipped {}",
                    job.gate.skipped.join(", and ")
                ));
            }
        }
        Event::Delivered => finish(job, Outcome::Delivered),

        Event::Retried { note, continues } => plans::retry(job, note, continues)?,
        Event::Discarded => enter(job, State::Discarded),
        Event::Killed => {
            if !abandon_recheck(job, "they were stopped") {
                enter(job, State::Killed);
            }
        }
        Event::Withdrawn { why } => enter_because(job, State::Withdrawn, why),
        Event::Superseded { why } => enter_because(job, State::Superseded, why),
        Event::Expired => {
            job.counts.expired_runs = job.run;
            job.next_run.work = None;
            job.next_run.starts_from = None;
            job.next_run.may_continue = false;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
