//! From the domain's types and errors to the API's.

use std::fmt::Display;

use cordon_proto::v1::{
    action::Write,
    {self},
};
use tonic::Status;

use crate::{
    domain::{
        job::{
            Job, Reason, State,
            gate::{
                Decision, {self},
            },
            held_write::HeldWrite,
            transition::Refusal,
        },
        plan::{Action, ChangedFile, SealedPlan},
        policy::spend::Spend,
        review::{Finding, mutation::Mutations},
        text::shorten::shorten,
    },
    runner::DecisionError,
    state::stop_report::StopReport,
    store::{
        Entry, {self},
    },
};

/// `hold` is what keeps a queued job's repository from running.
pub fn job(job: Job, plan: Option<SealedPlan>, hold: Option<String>) -> v1::Job {
    let Job {
        id,
        origin,
        progress,
        created_at,
        updated_at,
    } = job;
    let decisions = gate::decisions(origin.kind, &progress)
        .into_iter()
        .map(|decision| v1::Decision::from(decision).into())
        .collect();
    let question = progress
        .latest_run
        .summary
        .as_ref()
        .filter(|_| progress.reason == Some(Reason::Question))
        .map(|asked| shorten(asked.raw(), 300));
    let quarantined = progress.is_quarantined();
    let wait = progress.wait.map(|wait| v1::Wait {
        cause: wait.cause,
        until: Some(wait.until.as_millisecond()),
    });
    let plan = plan.and_then(|sealed| {
        let actions = sealed.open()?.actions.into_iter().map(Into::into).collect();
        Some(v1::Plan {
            digest: sealed.digest.to_string(),
            actions,
        })
    });
    v1::Job {
        id,
        number: origin.number(),
        url: origin.url().map(Into::into),
        fork: origin.is_fork(),
        quarantined,
        question,
        step: progress.latest_run.step.map(|step| step.to_string()),
        verdict: progress
            .latest_run
            .verdict
            .map(|verdict| verdict.to_string()),
        merge_base: progress
            .latest_run
            .merge_base
            .map(|commit| commit.to_string()),
        repo: origin.repo,
        kind: origin.kind.to_string(),
        title: origin.title.raw().into(),
        sha: progress.base.commit.to_string(),
        branch: progress.base.branch,
        state: v1::State::from(progress.state).into(),
        reason: progress.reason.map(|reason| reason.to_string()),
        outcome: progress.outcome.map(|outcome| outcome.to_string()),
        detail: progress.detail,
        wait: hold
            .filter(|cause| {
                wait.as_ref()
                    .is_none_or(|wait| !cause.starts_with(&wait.cause))
            })
            .map(|cause| v1::Wait { cause, until: None })
            .or(wait),
        plan,
        denied: progress.gateway.denied,
        allowed: progress.gateway.allowed,
        held: progress
            .gateway
            .held
            .into_iter()
            .map(
                |HeldWrite {
                     id,
                     method,
                     url,
                     headers,
                     ..
                 }| v1::HeldWrite {
                    id,
                    method,
                    url,
                    headers,
                    body: None,
                },
            )
            .collect(),
        run: progress.run,
        attempts_spent: progress.counts.attempts_spent,
        requested_by: origin.requested_by,
        strangers: origin.strangers,
        created_at: created_at.as_millisecond(),
        updated_at: updated_at.as_millisecond(),
        decisions,
    }
}

impl From<State> for v1::State {
    fn from(state: State) -> Self {
        match state {
            State::Queued => Self::Queued,
            State::Preparing => Self::Preparing,
            State::Running => Self::Running,
            State::Inspecting => Self::Inspecting,
            State::AwaitingApproval => Self::AwaitingApproval,
            State::NeedsAttention => Self::NeedsAttention,
            State::Publishing => Self::Publishing,
            State::Done => Self::Done,
            State::Failed => Self::Failed,
            State::Killed => Self::Killed,
            State::Discarded => Self::Discarded,
            State::Superseded => Self::Superseded,
            State::Withdrawn => Self::Withdrawn,
        }
    }
}

impl From<Decision> for v1::Decision {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Approve => Self::Approve,
            Decision::Retry => Self::Retry,
            Decision::Discard => Self::Discard,
            Decision::Kill => Self::Kill,
            Decision::Edit => Self::Edit,
            Decision::Continue => Self::Continue,
            Decision::Replan => Self::Replan,
        }
    }
}

impl From<Action> for v1::Action {
    fn from(action: Action) -> Self {
        let write = match action {
            Action::Push {
                branch,
                commit,
                message,
                onto,
            } => Write::Push(v1::Push {
                branch,
                commit: commit.to_string(),
                message,
                onto: onto.map(|tip| tip.to_string()),
            }),
            Action::OpenPullRequest {
                head,
                base,
                title,
                body,
                draft,
            } => Write::OpenPullRequest(v1::OpenPullRequest {
                head,
                base,
                title,
                body,
                draft,
            }),
            Action::AddLabels { labels, .. } => Write::AddLabels(v1::Names { names: labels }),
            Action::RequestReviews { reviewers, .. } => {
                Write::RequestReviews(v1::Names { names: reviewers })
            }
            Action::ReopenIssue { .. } => return Self::default(),
            Action::Comment { number, body } => Write::Comment(v1::Comment { number, body }),
            Action::CloseIssue { number } => Write::CloseIssue(v1::CloseIssue { number }),
            Action::StickyComment { number, body } => {
                Write::StickyComment(v1::Comment { number, body })
            }
            Action::InlineComments {
                number,
                commit,
                body,
                comments,
            } => {
                let comments = comments.into_iter().map(|each| v1::InlineComment {
                    path: each.path,
                    line: each.line,
                    body: each.body,
                });
                Write::InlineComments(v1::InlineComments {
                    number,
                    commit: commit.to_string(),
                    body,
                    comments: comments.collect(),
                })
            }
            Action::SetStatus {
                commit,
                passing,
                description,
            } => Write::SetStatus(v1::SetStatus {
                commit: commit.to_string(),
                passing,
                description,
            }),
        };
        Self { write: Some(write) }
    }
}

impl From<ChangedFile> for v1::ChangedFile {
    fn from(file: ChangedFile) -> Self {
        let (added, removed) = file.lines.unzip();
        Self {
            path: file.path,
            old_path: file.old_path,
            change: file.change.to_string(),
            added,
            removed,
            old_mode: file.old_mode,
            new_mode: file.new_mode,
            invisible: file.invisible,
            offset: file.patch.start,
        }
    }
}

impl From<Finding> for v1::Finding {
    fn from(finding: Finding) -> Self {
        let (code_starts_at, code) = finding
            .code
            .map(|code| (code.first_line, code.lines))
            .unwrap_or_default();
        Self {
            severity: finding.severity.to_string(),
            title: finding.title.raw().into(),
            body: finding.body.raw().into(),
            path: finding.path.map(|path| path.raw().into()),
            line: finding.line,
            code,
            code_starts_at,
        }
    }
}

impl From<Mutations> for v1::Mutations {
    fn from(mutations: Mutations) -> Self {
        let files = mutations.files.into_iter().map(|file| v1::Mutation {
            path: file.path,
            how: file.how.to_string(),
            expected: file.expected.map(|digest| digest.to_string()),
            found: file.found.map(|digest| digest.to_string()),
        });
        Self {
            files: files.collect(),
            count: mutations.count as u64,
            diff: mutations.diff,
        }
    }
}

impl From<Spend> for v1::Spend {
    fn from(
        Spend {
            input,
            cache_read,
            output,
            tokens,
            microdollars,
        }: Spend,
    ) -> Self {
        Self {
            input,
            cache_read,
            output,
            tokens,
            microdollars: Some(microdollars).filter(|money| *money > 0),
        }
    }
}

impl From<Entry> for v1::Entry {
    fn from(entry: Entry) -> Self {
        Self {
            cursor: entry.seq,
            at: entry.at.as_millisecond(),
            actor: entry.actor,
            event: entry.event,
            json: entry.json,
            job: entry.job,
            hash: entry.hash,
        }
    }
}

impl From<StopReport> for v1::StopReport {
    fn from(
        StopReport {
            jobs,
            workers,
            credentials,
            failures,
        }: StopReport,
    ) -> Self {
        let credentials = credentials.into_iter().map(|live| v1::Credential {
            what: live.what,
            to_revoke: live.to_revoke,
        });
        Self {
            jobs,
            workers: workers as u32,
            credentials: credentials.collect(),
            failures,
        }
    }
}

pub fn internal(error: impl Display) -> Status {
    Status::internal(format!(
        "{error:#}\nCheck the state directory's disk, and read the daemon's log."
    ))
}

impl From<store::Error> for Status {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::NoJob(_) => {
                Self::not_found(format!("{error}\n`cordon jobs` lists them."))
            }
            store::Error::QueueFull(_) => {
                Self::resource_exhausted(format!("{error}\nWait for some to run, or discard some."))
            }
            _ => internal(error),
        }
    }
}

impl From<DecisionError> for Status {
    fn from(error: DecisionError) -> Self {
        match error {
            DecisionError::Invalid(message) => Self::invalid_argument(message),
            DecisionError::NotNow(message) => Self::failed_precondition(message),
            DecisionError::Store(error) => error.into(),
            DecisionError::Refused {
                job, ref refusal, ..
            } => {
                let next = match refusal {
                    Refusal::WrongState(_)
                    | Refusal::NoPlan
                    | Refusal::NotAsked
                    | Refusal::Unchanged
                    | Refusal::NotHeld => {
                        format!("`cordon show {job}` says what can be done.")
                    }
                    Refusal::NothingToContinue => "Retry it without --continue, to start clean.".into(),
                    Refusal::OtherPlan => format!("Read the current one with `cordon show {job}`."),
                    Refusal::NeedsOverride(_) => "Add --override REASON.".into(),
                    Refusal::NothingToOverride => "Approve it without --override.".into(),
                    Refusal::HasPublished => {
                        "Approve its plan again if it is unfinished. For another run, make a new job.".into()
                    }
                };
                Self::failed_precondition(format!("{error}\n{next}"))
            }
        }
    }
}
