//! The JSON that commands print. Scripts depend on these names, so none is ever removed.

use cordon_console::text::decoded;
use cordon_proto::v1::{
    Action, Asking, ChangedFile, DaemonStatus, Entry, Finding, HeldWrite, InlineComment, Job,
    JobDetail, Mutation, Mutations, Plan, Progress, Proof, PullRequest, RepoStatus, ReportResponse,
    ReportRow, RequestComment, Run, SecondOpinion, Skipped, Spend, Triage, Verification, Wait,
    action::Write,
};
use jiff::Timestamp;
use serde_json::{Value, json};

/// The lists of a proof. A script finds each of them, even if it is empty.
const PROOF_LISTS: [&str; 7] = [
    "fixed",
    "could_not_load",
    "added",
    "removed",
    "skipped",
    "broken",
    "files_to_read",
];

/// Returns a job as `cordon jobs` lists it, and as commands that change a job print it.
pub fn job(job: &Job) -> Value {
    json!({
        "id": job.id,
        "repo": job.repo,
        "kind": job.kind,
        "number": job.number,
        "title": job.title,
        "sha": job.sha,
        "branch": job.branch,
        "state": job.state().name(),
        "reason": job.reason,
        "outcome": job.outcome,
        "detail": job.detail,
        "verdict": job.verdict,
        "proof": job.proof.as_ref().map(|verdict| json!({ "verdict": verdict })),
        "second_opinion": job.second_opinion.as_ref().map(|it| json!({ "verdict": it })),
        "merge_base": job.merge_base,
        "fork": job.fork,
        "denied": job.denied,
        "allowed": job.allowed,
        "held": array(&job.held, held_write),
        "wait": job.wait.as_ref().map(wait),
        "plan": job.plan.as_ref().map(plan),
        "run": job.run,
        "step": job.step,
        "unfinished": job.unfinished,
        "triage": job.triage.as_ref().map(triage),
        "pull_request": job.pull_request.as_ref().map(pull_request),
        "asking": job.asking.as_ref().map(asking),
        "attempts_spent": job.attempts_spent,
        "requested_by": job.requested_by,
        "strangers": job.strangers,
        "url": job.url,
        "created_at": time(job.created_at),
        "updated_at": time(job.updated_at),
    })
}

/// Returns a job as `cordon show` prints it: every field of [`job`], followed by the detail.
pub fn job_with_detail(of: &Job, detail: &JobDetail) -> Value {
    let mut value = job(of);
    value["body"] = json!(detail.body);
    value["comments"] = array(&detail.comments, request_comment);
    value["summary"] = json!(detail.summary);
    value["verification"] = json!(detail.verification.as_ref().map(verification));
    value["proof"] = json!(detail.proof.as_ref().map(proof));
    value["second_opinion"] = json!(detail.second_opinion.as_ref().map(second_opinion));
    value["cautions"] = json!(detail.cautions);
    value["attachments_left_out"] = json!(detail.attachments_left_out);
    value["published"] = json!(detail.published);
    value["override_reason"] = json!(detail.override_reason);
    value["spend"] = json!(detail.spend.map(spend));
    value["quarantine"] = json!(detail.quarantine);
    value["files"] = array(&detail.files, changed_file);
    value["runs"] = array(&detail.runs, run);
    value["findings"] = array(&detail.findings, finding);
    value["mutations"] = json!(detail.mutations.as_ref().map(mutations));
    value["timeline"] = array(&detail.timeline, audit_entry);
    value
}

/// Returns the daemon's status, with that of each repository.
pub fn status(status: &DaemonStatus) -> Value {
    json!({
        "version": status.version,
        "paused": status.paused,
        "workers": status.workers,
        "running": status.running,
        "queued": status.queued,
        "need_person": status.need_person,
        "unconfined": status.unconfined,
        "spend_today": status.spend_today.map(spend),
        "max_tokens_per_day": status.max_tokens_per_day,
        "max_dollars_per_day": status.max_microdollars_per_day.map(dollars),
        "troubles": status.troubles,
        "read_only": status.read_only,
        "stopped": status.stopped,
        "repos": array(&status.repos, repo),
    })
}

/// Returns one repository's status and policy.
pub fn repo(repo: &RepoStatus) -> Value {
    let policy: Value = repo
        .policy
        .iter()
        .map(|setting| (&setting.key, setting.value.as_str()))
        .collect();

    json!({
        "name": repo.name,
        "forge": repo.forge,
        "executor": repo.executor,
        "paused": repo.paused,
        "polled_at": repo.polled_at.map(time),
        "cloning": repo.cloning.as_ref().map(clone_progress),
        "troubles": repo.troubles,
        "cautions": repo.cautions,
        "skipped": array(&repo.skipped, skipped),
        "rate_limit_remaining": repo.rate_limit_remaining,
        "policy": policy,
    })
}

/// Returns a report: its total, a row for each group, and a row for each of the latest days.
pub fn report(report: &ReportResponse) -> Value {
    json!({
        "total": report.total.as_ref().map(report_row),
        "rows": array(&report.rows, report_row),
        "days": array(&report.days, report_row),
    })
}

/// Returns what an audit entry records, or `null` if its text is not JSON.
pub fn audit_entry(entry: &Entry) -> Value {
    serde_json::from_str(&entry.json).unwrap_or_default()
}

/// Returns an array of what `convert` makes of each item.
pub fn array<T>(items: &[T], convert: impl Fn(&T) -> Value) -> Value {
    items.iter().map(convert).collect()
}

fn report_row(row: &ReportRow) -> Value {
    let seconds = |milliseconds: i64| milliseconds as f64 / 1e3;
    json!({
        "name": row.name,
        "jobs": row.jobs,
        "published": row.published,
        "merged": row.merged,
        "closed_unmerged": row.closed_unmerged,
        "ended_unknown": row.ended_unknown,
        "seconds_to_decision": row.milliseconds_to_decision.map(seconds),
        "tokens": row.tokens,
        "dollars": row.microdollars.map(dollars),
        "cost_is_partial": row.cost_is_partial,
        "dollars_per_merge": row.microdollars_per_merge.map(dollars),
    })
}

fn triage(triage: &Triage) -> Value {
    json!({
        "waiting_since": time(triage.waiting_since),
        "files": triage.files,
        "added": triage.added,
        "removed": triage.removed,
        "spend": triage.spend.map(spend),
        "unusual": triage.unusual,
    })
}

fn pull_request(pull: &PullRequest) -> Value {
    let url = Some(&pull.url).filter(|url| !url.is_empty());
    json!({ "number": pull.number, "url": url, "state": pull.state, "conflicts": pull.conflicts })
}

fn asking(asking: &Asking) -> Value {
    let answers = array(
        &asking.answers,
        |answer| json!({ "id": answer.id, "author": answer.author, "body": answer.body }),
    );
    json!({
        "plan": asking.plan.as_ref().map(plan),
        "approved": asking.approved,
        "answers": answers,
    })
}

fn held_write(held: &HeldWrite) -> Value {
    json!({
        "id": held.id,
        "method": held.method,
        "url": held.url,
        "headers": held.headers,
        "body": held.body.as_deref().map(decoded),
    })
}

fn wait(wait: &Wait) -> Value {
    json!({ "cause": wait.cause, "until": wait.until.map(time) })
}

fn plan(plan: &Plan) -> Value {
    json!({ "digest": plan.digest, "actions": array(&plan.actions, action) })
}

fn action(action: &Action) -> Value {
    match &action.write {
        Some(Write::Push(push)) => json!({
            "type": "push",
            "branch": push.branch,
            "commit": push.commit,
            "message": push.message,
            "onto": push.onto,
        }),
        Some(Write::OpenPullRequest(pull)) => json!({
            "type": "open_pull_request",
            "head": pull.head,
            "base": pull.base,
            "title": pull.title,
            "body": pull.body,
            "draft": pull.draft,
        }),
        Some(Write::Comment(comment)) => json!({
            "type": "comment",
            "number": comment.number,
            "body": comment.body,
        }),
        Some(Write::AddLabels(labels)) => json!({
            "type": "add_labels",
            "labels": labels.names,
        }),
        Some(Write::RequestReviews(reviewers)) => json!({
            "type": "request_reviews",
            "reviewers": reviewers.names,
        }),
        Some(Write::CloseIssue(close)) => json!({
            "type": "close_issue",
            "number": close.number,
        }),
        Some(Write::StickyComment(comment)) => json!({
            "type": "sticky_comment",
            "number": comment.number,
            "body": comment.body,
        }),
        Some(Write::InlineComments(review)) => json!({
            "type": "inline_comments",
            "number": review.number,
            "commit": review.commit,
            "body": review.body,
            "comments": array(&review.comments, inline_comment),
        }),
        Some(Write::Reply(reply)) => json!({
            "type": "reply",
            "number": reply.number,
            "path": reply.path,
            "line": reply.line,
            "body": reply.body,
        }),
        Some(Write::SetStatus(status)) => json!({
            "type": "set_status",
            "commit": status.commit,
            "passing": status.passing,
            "description": status.description,
        }),
        // A newer daemon has planned a write that this program does not know.
        None => json!({ "type": "unknown" }),
    }
}

fn inline_comment(comment: &InlineComment) -> Value {
    json!({
        "path": comment.path,
        "line": comment.line,
        "start_line": comment.start_line,
        "body": comment.body,
    })
}

fn request_comment(comment: &RequestComment) -> Value {
    json!({ "author": comment.author, "body": comment.body })
}

fn verification(verification: &Verification) -> Value {
    json!({
        "command": verification.command,
        "passed": verification.failure.is_none(),
        "failure": verification.failure,
        "fails_on_base": verification.fails_on_base,
        "step": verification.step,
    })
}

fn proof(proof: &Proof) -> Value {
    let mut value = json!({
        "verdict": proof.verdict,
        "meaning": proof.meaning,
        "notes": proof.notes,
    });
    for key in PROOF_LISTS {
        let list = proof.lists.iter().find(|list| list.key == key);
        value[key] = json!(list.map_or(&[][..], |list| &list.names));
        value["counts"][key] = json!(list.map_or(0, |list| list.count));
    }
    value
}

fn second_opinion(opinion: &SecondOpinion) -> Value {
    json!({
        "verdict": opinion.verdict,
        "summary": opinion.summary,
        "failure": opinion.failure,
        "spend": opinion.spend.map(spend),
    })
}

fn changed_file(file: &ChangedFile) -> Value {
    json!({
        "path": file.path,
        "old_path": file.old_path,
        "change": file.change,
        "added": file.added,
        "removed": file.removed,
        "old_mode": file.old_mode,
        "new_mode": file.new_mode,
        "invisible": file.invisible,
    })
}

fn run(run: &Run) -> Value {
    json!({
        "run": run.number,
        "started_at": time(run.started_at),
        "sandbox": run.sandbox,
        "steps": run.steps,
        "services": array(&run.services, |it| json!({ "step": it.step, "name": it.name })),
        "spend": run.spend.map(spend),
    })
}

fn finding(finding: &Finding) -> Value {
    let mut value = json!({
        "severity": finding.severity,
        "remains": finding.remains,
        "replacement": finding.replacement,
        "start_line": finding.start_line,
        "title": finding.title,
        "body": finding.body,
        "path": finding.path,
        "line": finding.line,
    });
    if let Some(reproduction) = &finding.reproduction {
        value["reproduce"] = json!(reproduction.command);
        value["reproduced"] = json!(reproduction.reproduced);
        value["reproduce_outcome"] = json!(reproduction.outcome);
    }
    value
}

fn mutations(mutations: &Mutations) -> Value {
    json!({
        "files": array(&mutations.files, mutation),
        "count": mutations.count,
        "diff": mutations.diff,
    })
}

fn mutation(file: &Mutation) -> Value {
    json!({
        "path": file.path,
        "how": file.how,
        "expected": file.expected,
        "found": file.found,
    })
}

fn clone_progress(progress: &Progress) -> Value {
    json!({ "phase": progress.phase, "percent": progress.percent })
}

fn skipped(skipped: &Skipped) -> Value {
    json!({ "number": skipped.number, "why": skipped.why })
}

fn spend(spend: Spend) -> Value {
    json!({
        "input": spend.input,
        "cache_read": spend.cache_read,
        "output": spend.output,
        "tokens": spend.tokens,
        "dollars": spend.microdollars.map(dollars),
    })
}

fn dollars(microdollars: i64) -> f64 {
    microdollars as f64 / 1e6
}

/// Formats milliseconds since the Unix epoch as RFC 3339, in UTC.
fn time(milliseconds: i64) -> String {
    Timestamp::from_millisecond(milliseconds)
        .unwrap_or_default()
        .to_string()
}
