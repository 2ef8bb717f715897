//! The decisions that an operator is offered for a job.

use jiff::Timestamp;

use crate::domain::{
    ids::Digest,
    job::{
        event::{Edited, Event},
        kind::Kind,
        progress::Progress,
        recheck::MovedChange,
        state::Reason,
        transition::{Refusal, transition},
    },
};

/// Something that an operator can do to a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    /// Publish the plan.
    Approve,
    /// Run the job again, from the branch as it is now.
    Retry,
    /// Throw the job's result away.
    Discard,
    /// Stop the job.
    Kill,
    /// Change the text of the plan.
    Edit,
    /// Run the job again, from its latest changes.
    Continue,
    /// Make the plan again under today's config, after the forge refused it or has changed.
    Replan,
    /// Move the change onto today's base.
    Rebase,
    /// Change the files of the commit.
    Amend,
    /// Make a plan of the job's unfinished work.
    Propose,
}

/// Returns the decisions that `transition` would accept now, in the order in which to offer them.
pub fn decisions(kind: Kind, job: &Progress) -> Vec<Decision> {
    let mut decisions = vec![
        Decision::Approve,
        Decision::Replan,
        Decision::Propose,
        Decision::Retry,
        Decision::Continue,
        Decision::Discard,
        Decision::Kill,
        Decision::Edit,
        Decision::Amend,
        Decision::Rebase,
    ];
    decisions.retain(|decision| refusal_of(*decision, kind, job).is_none());
    decisions
}

/// Returns the reason that `transition` would refuse `decision` now, if it would.
pub fn refusal_of(decision: Decision, kind: Kind, job: &Progress) -> Option<Refusal> {
    match trial_event(decision, kind, job) {
        Some(event) => transition(job, &event, Timestamp::UNIX_EPOCH).err(),
        None if job.gate.writes > 0 => Some(Refusal::HasPublished),
        None if job.gate.only_answers => Some(Refusal::OnlyAnswers),
        None if job.plan_or_work().is_none() => Some(Refusal::NoPlan),
        None => Some(Refusal::WrongState(job.state)),
    }
}

/// Returns an event like the one that `decision` would cause, or `None` if it is of no use here.
fn trial_event(decision: Decision, kind: Kind, job: &Progress) -> Option<Event> {
    let another_plan = Digest::of("");
    let was_refused = job.reason == Some(Reason::PublishRefused);
    // Once its branch is pushed, a fix is also stale if its request was withdrawn.
    let is_a_stale_fix =
        kind == Kind::Fix && job.reason == Some(Reason::Stale) && job.gate.writes == 0;
    let needs_a_new_plan = was_refused || is_a_stale_fix || job.gate.outdated.is_some();

    match decision {
        // A stale plan would only be refused again, unless its branch is put back.
        Decision::Approve if job.reason == Some(Reason::Stale) => None,
        Decision::Approve => Some(Event::Approved {
            plan: job.gate.plan.clone()?,
            override_reason: job.reason.map(|reason| reason.to_string()),
        }),
        Decision::Edit => Some(Event::Edited {
            from: job.gate.plan.clone()?,
            plan: another_plan,
            edited: Edited::default(),
        }),
        Decision::Rebase | Decision::Amend | Decision::Replan if job.gate.only_answers => None,
        Decision::Propose if job.unfinished_work().is_none() => None,
        // An amended change would go to another branch than the one that is pushed.
        Decision::Amend if job.gate.writes > 0 => None,
        Decision::Rebase | Decision::Amend | Decision::Propose if kind.changes_code() => {
            Some(Event::RecheckBegun {
                from: job.plan_or_work()?.clone(),
                change: MovedChange {
                    plan: another_plan,
                    base: job.base.clone(),
                    alarms: Vec::new(),
                    what: None,
                },
            })
        }
        Decision::Replan if kind.changes_code() && needs_a_new_plan => Some(Event::Replanned {
            from: job.gate.plan.clone()?,
            plan: another_plan,
            base_branch: None,
        }),
        Decision::Replan | Decision::Rebase | Decision::Amend | Decision::Propose => None,
        Decision::Retry | Decision::Continue => Some(Event::Retried {
            note: None,
            continues: decision == Decision::Continue,
        }),
        Decision::Discard => Some(Event::Discarded),
        Decision::Kill => Some(Event::Killed),
    }
}
