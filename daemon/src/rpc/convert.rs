//! Converts the domain's types to the API's.

use cordon_proto::v1::{self, action::Write};

use crate::{
    domain::{
        job::{
            Job, Progress, State,
            gate::{self, Decision, triage::unusual},
            held_write::HeldWrite,
            question::{Asking, answer_id},
        },
        plan::{Action, ChangedFile, Plan, SealedPlan},
        policy::spend::Spend,
        proof::Proof,
        review::{
            Finding,
            mutation::Mutations,
            opinion::{Answer, Opinion},
        },
        text::shorten::shorten,
    },
    state::stop_report::StopReport,
    store::{Entry, Extras, JobsPull, Waiting},
};

/// A worker's question is cut to this length in a list of jobs.
const MAX_QUESTION: usize = 300;

/// Converts a job, and does not mask it. `wait_reason` says why it cannot start or go on.
pub fn job(
    job: Job,
    extras: Extras,
    plan: Option<SealedPlan>,
    wait_reason: Option<String>,
) -> v1::Job {
    let proof = job.proof().map(|proof| proof.verdict.to_string());
    let has_an_open_pull = extras.open_pull_of(&job).is_some();
    let triage = extras.waiting.map(|waiting| triage(&job, waiting));
    let Job {
        id,
        origin,
        progress,
        created_at,
        updated_at,
    } = job;
    let decisions = gate::decisions(origin.kind, &progress)
        .into_iter()
        .chain(has_an_open_pull.then_some(Decision::Rebase))
        .map(|decision| v1::Decision::from(decision).into())
        .collect();
    let latest_run = &progress.latest_run;
    let has_a_plan = progress.gate.plan.is_some();
    let second_opinion = latest_run.second_opinion.filter(|_| has_a_plan);

    v1::Job {
        id,
        number: origin.number(),
        url: origin.url().map(Into::into),
        fork: origin.is_fork(),
        quarantined: progress.is_quarantined(),
        unfinished: progress.unfinished_work().map(ToString::to_string),
        question: question(&progress),
        wait: wait(&progress, wait_reason),
        step: latest_run.step.map(|step| step.to_string()),
        verdict: latest_run.verdict.map(|verdict| verdict.to_string()),
        merge_base: latest_run.merge_base.as_ref().map(ToString::to_string),
        repo: origin.repo,
        kind: origin.kind.to_string(),
        title: origin.title.raw().into(),
        sha: progress.base.commit.to_string(),
        branch: progress.base.branch,
        state: v1::State::from(progress.state).into(),
        reason: progress.reason.map(|reason| reason.to_string()),
        outcome: progress.outcome.map(|outcome| outcome.to_string()),
        detail: progress.detail,
        plan: plan.and_then(open_plan),
        denied: progress.gateway.denied,
        allowed: progress.gateway.allowed,
        held: each(progress.gateway.held),
        run: progress.run,
        attempts_spent: progress.counts.attempts_spent,
        requested_by: origin.requested_by,
        strangers: origin.strangers,
        created_at: created_at.as_millisecond(),
        updated_at: updated_at.as_millisecond(),
        decisions,
        proof,
        second_opinion: second_opinion.map(|verdict| verdict.to_string()),
        triage,
        pull_request: extras.pull.map(Into::into),
        asking: None,
    }
}

/// Converts what has become of a job's question, which `plan` would post.
pub fn asking(asking: &Asking, plan: &Plan) -> v1::Asking {
    let offered = asking.offered.iter().map(|answer| v1::OfferedAnswer {
        id: answer_id(answer),
        author: answer.author.clone(),
        body: answer.body.raw().into(),
    });
    v1::Asking {
        plan: open_plan(plan.seal()),
        approved: asking.is_approved,
        answers: offered.collect(),
    }
}

/// Converts each item of a list.
pub fn each<T: Into<Wire>, Wire>(items: Vec<T>) -> Vec<Wire> {
    items.into_iter().map(Into::into).collect()
}

fn triage(job: &Job, waiting: Waiting) -> v1::Triage {
    let outline = waiting.outline;
    v1::Triage {
        waiting_since: waiting.since.as_millisecond(),
        files: outline.files as u32,
        added: outline.added,
        removed: outline.removed,
        spend: waiting.spend.map(Into::into),
        unusual: each(unusual(job, &outline)),
    }
}

fn question(progress: &Progress) -> Option<String> {
    Some(shorten(progress.question()?.raw(), MAX_QUESTION))
}

/// The scheduler's reason is shown, unless it only repeats the job's own wait, which has an end.
fn wait(progress: &Progress, wait_reason: Option<String>) -> Option<v1::Wait> {
    let own = progress.wait.as_ref().map(|wait| v1::Wait {
        cause: wait.cause.clone(),
        until: Some(wait.until.as_millisecond()),
    });
    let Some(cause) = wait_reason else {
        return own;
    };

    match own {
        Some(own) if cause.starts_with(&own.cause) => Some(own),
        _ => Some(v1::Wait { cause, until: None }),
    }
}

fn open_plan(sealed: SealedPlan) -> Option<v1::Plan> {
    Some(v1::Plan {
        actions: each(sealed.open()?.actions),
        digest: sealed.digest.to_string(),
    })
}

impl From<JobsPull> for v1::PullRequest {
    fn from(pull: JobsPull) -> Self {
        Self {
            number: pull.number,
            url: pull.url.unwrap_or_default(),
            state: pull.state.map(|state| state.to_string()),
            conflicts: pull.conflicts,
        }
    }
}

impl From<HeldWrite> for v1::HeldWrite {
    fn from(write: HeldWrite) -> Self {
        Self {
            id: write.id,
            method: write.method,
            url: write.url,
            headers: write.headers,
            // The job has only the body's digest. A job's details add the body.
            body: None,
        }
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
            Decision::Rebase => Self::Rebase,
            Decision::Amend => Self::Amend,
            Decision::Propose => Self::Propose,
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
            Action::ReopenIssue { .. } | Action::React { .. } => return Self::default(),
            Action::Reply {
                number,
                thread,
                body,
            } => Write::Reply(v1::Reply {
                number,
                path: thread.path,
                line: thread.line,
                body,
            }),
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
                    start_line: each.start_line,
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
        let reproduction = finding.reproduction.map(|it| v1::Reproduction {
            command: it.command.raw().into(),
            reproduced: it.result.reproduced(),
            outcome: it.result.sentence(),
        });
        Self {
            reproduction,
            start_line: finding.suggestion.as_ref().and_then(|it| it.start_line),
            replacement: finding.suggestion.map(|it| it.code.raw().into()),
            remains: finding.remains,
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

impl From<Opinion> for v1::SecondOpinion {
    fn from(opinion: Opinion) -> Self {
        let verdict = opinion.verdict().to_string();
        let (summary, failure) = match opinion.answer {
            Answer::Given { summary, .. } => (Some(summary.raw().into()), None),
            Answer::NotGiven(why) => (None, Some(why)),
        };
        Self {
            verdict,
            summary,
            failure,
            spend: opinion.spend.map(Into::into),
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
    fn from(spend: Spend) -> Self {
        let has_a_price = spend.microdollars > 0;
        Self {
            input: spend.input,
            cache_read: spend.cache_read,
            output: spend.output,
            tokens: spend.tokens,
            microdollars: has_a_price.then_some(spend.microdollars),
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

impl From<Proof> for v1::Proof {
    fn from(proof: Proof) -> Self {
        let lists = proof.lists().into_iter().map(|list| v1::ProofList {
            key: list.key.into(),
            label: list.label.into(),
            names: list.names.first.clone(),
            count: list.names.count as u64,
        });
        Self {
            verdict: proof.verdict.to_string(),
            meaning: proof.meaning().into(),
            lists: lists.collect(),
            notes: proof.notes,
        }
    }
}

impl From<StopReport> for v1::StopReport {
    fn from(report: StopReport) -> Self {
        let credentials = report.credentials.into_iter().map(|live| v1::Credential {
            what: live.what,
            to_revoke: live.to_revoke,
        });
        Self {
            jobs: report.jobs,
            workers: report.workers as u32,
            credentials: credentials.collect(),
            failures: report.failures,
        }
    }
}
