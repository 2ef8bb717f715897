//! The one function that moves a job.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Approval, Base, MAX_DENIED, Outcome, Progress, Reason, State, Wait, held_write::HeldWrite,
    verification::Verification,
};
use crate::domain::{
    ids::{Digest, Sha, Step},
    plan::inspection::Alarm,
    review::Verdict,
    text::untrusted::Untrusted,
};

/// A worker can provoke infrastructure failures, so they are not forgiven for ever.
const MAX_RUNS_LOST: u32 = 3;
/// About 25 minutes of them.
const MAX_DELAYS: u32 = 12;
const FIRST_SETBACK: Duration = Duration::from_secs(1);
const LONGEST_SETBACK: Duration = Duration::from_secs(5 * 60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60 * 60);

/// What happened to a job. Each is written to the audit log as it stands here.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Scheduled,
    BaseRenewed {
        base: Base,
    },
    /// For a step other than the agent.
    StepBegun {
        step: Step,
    },
    Verified {
        verification: Verification,
    },
    /// A run that earned no approval left changes all the same.
    WorkKept {
        plan: Digest,
        clean: bool,
    },
    BaseMoved {
        conflict: Option<String>,
    },
    Started {
        controls: BTreeMap<String, Digest>,
        merge_base: Option<Sha>,
    },
    /// Every process of the worker is dead. `failure` says why, unless it exited with status 0.
    Exited {
        failure: Option<String>,
        outage: Option<String>,
    },
    Planned {
        plan: Digest,
        summary: Untrusted,
        verdict: Option<Verdict>,
        route: PlanDestination,
        /// For a change: whether it touched no boundary.
        #[serde(skip_serializing_if = "Option::is_none")]
        clean: Option<bool>,
    },
    NothingChanged {
        summary: Untrusted,
        remarks: Vec<String>,
    },
    WorkerFailed {
        cause: String,
        summary: Option<Untrusted>,
        attempts: u32,
        backoff: Duration,
    },
    InfrastructureFailed {
        cause: String,
        not_before: Option<Timestamp>,
    },
    Flagged {
        reason: Reason,
        detail: String,
        summary: Option<Untrusted>,
    },
    /// The infrastructure failed once the worker's work was done. That work is kept, and inspected again.
    Delayed {
        cause: String,
        not_before: Option<Timestamp>,
    },
    /// Retention has cleared its logs and plans.
    Expired,
    /// The daemon stopped, and the run cannot be taken up again.
    Interrupted,
    Approved {
        plan: Digest,
        override_reason: Option<String>,
    },
    /// The config has been tightened since the plan was made. These are all the alarms that it raises now.
    Alarmed {
        alarms: Vec<Alarm>,
    },
    WriteHeld {
        request: HeldWrite,
    },
    /// `approved` is false also when nobody answered.
    WriteAnswered {
        id: String,
        approved: bool,
    },
    /// An operator changed the text of a plan, which made another.
    Edited {
        from: Digest,
        plan: Digest,
    },
    /// An operator had the plan made again, under today's config.
    Replanned {
        from: Digest,
        plan: Digest,
    },
    /// The config no longer allows the approval that it gave.
    ApprovalLapsed,
    WriteBegun {
        action: usize,
    },
    WriteLanded {
        action: usize,
        made: String,
    },
    /// The forge was asked, and does not have the write.
    WriteAbsent {
        action: usize,
    },
    Published,
    /// A plan with no writes was approved.
    Delivered,
    Retried {
        note: Option<String>,
        /// From the latest changes, rather than from today's base.
        continues: bool,
    },
    Denied {
        destination: String,
    },
    Allowed {
        destination: String,
    },
    Discarded,
    Killed,
    Withdrawn {
        why: String,
    },
    Superseded {
        why: String,
    },
}

/// Where a new plan goes.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanDestination {
    Gate,
    /// `auto_approve` covers it.
    Publish,
    /// It has no writes.
    Deliver,
    /// There is at least one, and the first is the most serious.
    Quarantine {
        alarms: Vec<Alarm>,
    },
    /// It failed `verify`, which spends an attempt. The next may go on from it.
    Again {
        cause: String,
        attempts: u32,
        backoff: Duration,
        continues: bool,
    },
}

impl Event {
    pub fn flag(reason: Reason, detail: impl Into<String>) -> Self {
        Self::Flagged {
            reason,
            detail: detail.into(),
            summary: None,
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it is {0}")]
    WrongState(State),
    #[error("it has no plan")]
    NoPlan,
    #[error("that is not its current plan")]
    OtherPlan,
    #[error("it needs attention ({0}), so an approval must give a reason to override that")]
    NeedsOverride(Reason),
    #[error("nothing about it needs an override")]
    NothingToOverride,
    #[error("it has written to the forge, or may have")]
    HasPublished,
    #[error("it was not denied that destination")]
    NotAsked,
    #[error("that gives the plan that it has already")]
    Unchanged,
    #[error("no such request is waiting")]
    NotHeld,
    #[error("it has no changes to go on from, or they are stale or touched a boundary")]
    NothingToContinue,
}

pub fn transition(before: &Progress, event: &Event, now: Timestamp) -> Result<Progress, Refusal> {
    use State::*;
    let state = before.state;
    let enter = |state| Progress {
        state,
        reason: None,
        outcome: None,
        detail: None,
        wait: None,
        held: Vec::new(),
        step: None,
        ..before.clone()
    };
    let alarmed = |alarms: Vec<Alarm>| Progress {
        reason: alarms.first().map(|alarm| alarm.reason),
        detail: alarms.first().map(|alarm| alarm.text.clone()),
        alarms,
        approval: None,
        ..enter(NeedsAttention)
    };
    let unrepeatable = |cause: &str| Progress {
        reason: Some(Reason::WroteOutside),
        detail: Some(format!(
            "{cause}. The run wrote through a credential route, so it is not repeated unless you retry it"
        )),
        ..enter(NeedsAttention)
    };
    let set_back = |cause, not_before: Option<Timestamp>| {
        Some(Wait {
            until: not_before
                .unwrap_or(now + doubled(FIRST_SETBACK, before.setbacks, LONGEST_SETBACK)),
            cause,
        })
    };
    let stay = before.clone();
    Ok(match (event.clone(), state) {
        (Event::Scheduled, Queued) => Progress {
            run: before.run + 1,
            merge_base: None,
            conflict: None,
            ..enter(Preparing)
        },
        (Event::StepBegun { step }, Preparing | Inspecting) => Progress {
            step: Some(step),
            wait: None,
            ..stay
        },
        (Event::Verified { verification }, Inspecting) => Progress {
            verification: Some(verification),
            ..stay
        },
        (Event::WorkKept { plan, clean }, Running | Inspecting) => kept(stay, plan, clean),
        (Event::BaseMoved { conflict }, AwaitingApproval | NeedsAttention) => {
            Progress { conflict, ..stay }
        }
        (Event::BaseRenewed { base }, Preparing) => Progress {
            base,
            renew_base: false,
            ..stay
        },
        (
            Event::Started {
                controls,
                merge_base,
            },
            Preparing,
        ) => Progress {
            controls,
            merge_base,
            setbacks: 0,
            summary: None,
            ..enter(Running)
        },
        (Event::Exited { failure, outage }, Running) => Progress {
            setbacks: 0,
            detail: failure,
            outage,
            ..enter(Inspecting)
        },
        (
            Event::Planned {
                plan,
                summary,
                verdict,
                route,
                clean,
            },
            Inspecting,
        ) => {
            let keep = |next| match clean {
                Some(clean) => kept(next, plan.clone(), clean),
                None => next,
            };
            let next = match route {
                PlanDestination::Again {
                    cause,
                    attempts,
                    backoff,
                    continues,
                } => {
                    let failed = Event::WorkerFailed {
                        cause,
                        summary: Some(summary),
                        attempts,
                        backoff,
                    };
                    let starts_from = continues.then(|| plan.clone());
                    return Ok(keep(Progress {
                        starts_from,
                        ..transition(before, &failed, now)?
                    }));
                }
                PlanDestination::Gate => enter(AwaitingApproval),
                PlanDestination::Publish => Progress {
                    approval: Some(Approval::Automatic),
                    ..enter(Publishing)
                },
                PlanDestination::Deliver => Progress {
                    outcome: Some(Outcome::Delivered),
                    ..enter(Done)
                },
                PlanDestination::Quarantine { alarms } => {
                    let spent = alarms
                        .iter()
                        .any(|alarm| alarm.reason == Reason::VerifyFailed);
                    Progress {
                        attempts_spent: before.attempts_spent + u32::from(spent),
                        ..alarmed(alarms)
                    }
                }
            };
            keep(Progress {
                plan: Some(plan.clone()),
                setbacks: 0,
                summary: Some(summary),
                verdict,
                ..next
            })
        }
        (Event::NothingChanged { summary, remarks }, Preparing | Inspecting) => Progress {
            outcome: Some(Outcome::NoChange),
            detail: Some(remarks.join(". ")).filter(|remarks| !remarks.is_empty()),
            summary: Some(summary),
            ..enter(Done)
        },

        (Event::WorkerFailed { cause, summary, .. }, Running | Inspecting)
            if before.wrote_outside =>
        {
            Progress {
                summary,
                ..unrepeatable(&cause)
            }
        }
        (Event::InfrastructureFailed { cause, .. }, Running | Inspecting)
            if before.wrote_outside =>
        {
            unrepeatable(&cause)
        }
        (Event::Interrupted, Running | Inspecting) if before.wrote_outside => {
            unrepeatable("the run was interrupted")
        }
        (Event::WriteHeld { request }, Running) => Progress {
            held: [before.held.clone(), vec![request]].concat(),
            ..stay
        },
        (Event::WriteAnswered { id, approved }, Running) => {
            let (answered, held): (Vec<_>, _) = before
                .held
                .iter()
                .cloned()
                .partition(|request| request.id == id);
            if answered.is_empty() {
                return Err(Refusal::NotHeld);
            }
            Progress {
                held,
                wrote_outside: before.wrote_outside || approved,
                ..stay
            }
        }
        (Event::Alarmed { alarms }, Publishing) => {
            let new = alarms
                .into_iter()
                .filter(|alarm| !before.alarms.contains(alarm));
            Progress {
                cleared: true,
                may_continue: false,
                ..alarmed(new.chain(stay.alarms).collect())
            }
        }
        (
            Event::WorkerFailed {
                cause,
                summary,
                attempts,
                backoff,
            },
            Preparing | Running | Inspecting,
        ) => {
            let attempts_spent = before.attempts_spent + 1;
            let next = if attempts_spent < attempts {
                let until = now + doubled(backoff, before.attempts_spent, LONGEST_BACKOFF);
                let cause = format!("attempt {attempts_spent} of {attempts} failed: {cause}");
                Progress {
                    wait: Some(Wait { until, cause }),
                    ..enter(Queued)
                }
            } else {
                Progress {
                    detail: Some(cause.clone()),
                    ..enter(Failed)
                }
            };
            // It may be those changes that `setup` failed on.
            let starts_from = stay.starts_from.filter(|_| state != Preparing);
            Progress {
                attempts_spent,
                summary,
                starts_from,
                last_failure: Some(cause.into()),
                ..next
            }
        }
        (
            Event::InfrastructureFailed { cause, not_before },
            Preparing | Running | Inspecting | Publishing,
        ) => {
            let runs_lost = before.runs_lost
                + u32::from(matches!(state, Running | Inspecting) || before.step.is_some());
            if runs_lost >= MAX_RUNS_LOST {
                let detail = Some(format!("{runs_lost} runs were lost. The last: {cause}"));
                return Ok(Progress {
                    runs_lost,
                    reason: Some(Reason::RunsLost),
                    detail,
                    ..enter(NeedsAttention)
                });
            }

            let next = enter(if state == Publishing {
                Publishing
            } else {
                Queued
            });
            Progress {
                runs_lost,
                setbacks: before.setbacks + 1,
                wait: set_back(cause, not_before),
                ..next
            }
        }
        (
            Event::Flagged {
                reason,
                detail,
                summary,
            },
            Preparing | Running | Inspecting | Publishing,
        ) => Progress {
            reason: Some(reason),
            detail: Some(detail),
            summary: summary.or(stay.summary),
            approval: None,
            ..enter(NeedsAttention)
        },
        (
            Event::Flagged {
                reason: Reason::Stale,
                detail,
                ..
            },
            AwaitingApproval,
        ) => Progress {
            reason: Some(Reason::Stale),
            detail: Some(detail),
            ..enter(NeedsAttention)
        },
        (Event::Delayed { cause, not_before }, Inspecting) if before.setbacks >= MAX_DELAYS => {
            return transition(
                before,
                &Event::InfrastructureFailed { cause, not_before },
                now,
            );
        }
        (Event::Delayed { cause, not_before }, Inspecting) => Progress {
            setbacks: before.setbacks + 1,
            wait: set_back(cause, not_before),
            ..stay
        },
        (Event::Expired, _) if before.is_settled() => Progress {
            expired_runs: before.run,
            work: None,
            starts_from: None,
            may_continue: false,
            ..stay
        },
        (Event::Interrupted, Preparing | Running | Inspecting) => enter(Queued),

        // A killed job has a plan only if it was killed while publishing, which this takes up again.
        (
            Event::Approved {
                plan,
                override_reason,
            },
            AwaitingApproval | NeedsAttention | Killed,
        ) => {
            check_approval(before, &plan, override_reason.as_deref())?;
            let approval = Some(Approval::ByAPerson);
            let override_reason =
                override_reason.filter(|_| before.reason == Some(Reason::MutationViolation));
            Progress {
                approval,
                override_reason: override_reason.or(stay.override_reason),
                setbacks: 0,
                ..enter(Publishing)
            }
        }
        (Event::ApprovalLapsed, Publishing) => Progress {
            approval: None,
            ..enter(AwaitingApproval)
        },
        (Event::WriteBegun { .. }, Publishing) => Progress {
            writes: before.writes + 1,
            wait: None,
            ..stay
        },
        // A write that was on its way when the job was killed still has an end to record.
        (Event::WriteLanded { .. }, _) => Progress {
            setbacks: 0,
            ..stay
        },
        (Event::WriteAbsent { .. }, _) => Progress {
            writes: before.writes.saturating_sub(1),
            ..stay
        },
        (Event::Delivered, Publishing) => Progress {
            outcome: Some(Outcome::Delivered),
            ..enter(Done)
        },
        (Event::Published, Publishing) => Progress {
            outcome: Some(Outcome::Published),
            ..enter(Done)
        },

        (Event::Retried { .. }, Queued | Preparing | Running | Inspecting | Publishing) => {
            return Err(Refusal::WrongState(state));
        }
        (Event::Retried { .. } | Event::Withdrawn { .. } | Event::Edited { .. }, _)
            if before.writes > 0 =>
        {
            return Err(Refusal::HasPublished);
        }
        (Event::Edited { from, plan }, AwaitingApproval | NeedsAttention) => {
            replace_plan(stay, &from, plan)?
        }
        // The first write is the push. Past that, people have been told of it.
        (Event::Replanned { .. }, _) if before.writes > 1 => return Err(Refusal::HasPublished),
        (Event::Replanned { from, plan }, AwaitingApproval | NeedsAttention) => {
            let next = match before.reason {
                Some(Reason::PublishRefused) if before.alarms.is_empty() => enter(AwaitingApproval),
                Some(Reason::PublishRefused) => Progress {
                    cleared: true,
                    ..alarmed(stay.alarms)
                },
                _ => stay,
            };
            Progress {
                writes: 0,
                ..replace_plan(next, &from, plan)?
            }
        }
        (
            Event::Retried {
                continues: true, ..
            },
            _,
        ) if !before.may_continue
            || before.reason == Some(Reason::Stale)
            || before.is_quarantined() && before.reason != Some(Reason::BudgetExceeded) =>
        {
            return Err(Refusal::NothingToContinue);
        }
        (Event::Retried { note, continues }, _) => Progress {
            run: before.run,
            renew_base: true,
            expired_runs: before.expired_runs,
            denied: stay.denied,
            allowed: stay.allowed,
            note: note.or(stay.note),
            question: stay
                .summary
                .filter(|_| before.reason == Some(Reason::Question))
                .or(stay.question),
            verification: stay.verification.filter(|_| continues),
            starts_from: stay.work.clone().filter(|_| continues),
            work: stay.work,
            may_continue: continues,
            ..Progress::queued(stay.base)
        },
        (Event::Denied { destination }, _) => {
            let mut denied = before.denied.clone();
            denied.retain(|known| *known != destination);
            denied.insert(0, destination);
            denied.truncate(MAX_DENIED);
            Progress { denied, ..stay }
        }
        (Event::Allowed { destination }, _) => {
            let (asked, denied): (Vec<_>, _) = before
                .denied
                .iter()
                .cloned()
                .partition(|known| *known == destination);
            if asked.is_empty() {
                return Err(Refusal::NotAsked);
            }
            Progress {
                denied,
                allowed: [before.allowed.clone(), asked].concat(),
                ..stay
            }
        }
        (Event::Discarded, Queued | AwaitingApproval | NeedsAttention | Failed | Killed) => {
            enter(Discarded)
        }
        (Event::Killed, Queued | Preparing | Running | Inspecting | Publishing) => enter(Killed),
        (Event::Withdrawn { why }, _) if state.is_open() => Progress {
            detail: Some(why),
            ..enter(Withdrawn)
        },
        (Event::Superseded { why }, _) if state.is_open() => Progress {
            detail: Some(why),
            ..enter(Superseded)
        },

        _ => return Err(Refusal::WrongState(state)),
    })
}

fn replace_plan(progress: Progress, from: &Digest, plan: Digest) -> Result<Progress, Refusal> {
    match &progress.plan {
        None => Err(Refusal::NoPlan),
        Some(current) if current != from => Err(Refusal::OtherPlan),
        Some(current) if *current == plan => Err(Refusal::Unchanged),
        Some(_) => Ok(Progress {
            plan: Some(plan),
            ..progress
        }),
    }
}

fn kept(progress: Progress, plan: Digest, clean: bool) -> Progress {
    Progress {
        work: Some(plan),
        may_continue: clean,
        starts_from: progress.starts_from.clone().filter(|_| clean),
        ..progress
    }
}

fn check_approval(
    job: &Progress,
    plan: &Digest,
    override_reason: Option<&str>,
) -> Result<(), Refusal> {
    if job.plan.as_ref().ok_or(Refusal::NoPlan)? != plan {
        return Err(Refusal::OtherPlan);
    }
    match (
        job.reason,
        override_reason.filter(|reason| !reason.trim().is_empty()),
    ) {
        (Some(reason), None) => Err(Refusal::NeedsOverride(reason)),
        (None, Some(_)) => Err(Refusal::NothingToOverride),
        _ => Ok(()),
    }
}

fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first
        .saturating_mul(2u32.saturating_pow(times))
        .min(longest.max(first))
}

#[cfg(test)]
mod tests;
