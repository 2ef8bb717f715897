//! The decisions that an operator is offered for a job.

use jiff::Timestamp;

use crate::domain::{
    ids::Digest,
    job::{event::Event, kind::Kind, progress::Progress, state::Reason, transition::transition},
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
}

/// Returns the decisions that `transition` would accept now, in the order in which to offer them.
pub fn decisions(kind: Kind, job: &Progress) -> Vec<Decision> {
    let mut decisions = vec![
        Decision::Approve,
        Decision::Replan,
        Decision::Retry,
        Decision::Continue,
        Decision::Discard,
        Decision::Kill,
        Decision::Edit,
    ];
    decisions.retain(|decision| {
        trial_event(*decision, kind, job)
            .is_some_and(|event| transition(job, &event, Timestamp::UNIX_EPOCH).is_ok())
    });
    decisions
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
        Decision::Edit if kind.changes_code() => Some(Event::Edited {
            from: job.gate.plan.clone()?,
            plan: another_plan,
        }),
        Decision::Replan if kind.changes_code() && needs_a_new_plan => Some(Event::Replanned {
            from: job.gate.plan.clone()?,
            plan: another_plan,
            base_branch: None,
        }),
        Decision::Edit | Decision::Replan => None,
        Decision::Retry | Decision::Continue => Some(Event::Retried {
            note: None,
            continues: decision == Decision::Continue,
        }),
        Decision::Discard => Some(Event::Discarded),
        Decision::Kill => Some(Event::Killed),
    }
}
