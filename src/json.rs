//! The JSON that commands print. Scripts depend on these names, so none is ever removed.

use cordon_console::text::decoded;
use cordon_proto::v1::{
    Action, DaemonStatus, Finding, InlineComments, Job, JobDetail, SetStatus, Spend, action::Write,
};
use jiff::Timestamp;
use serde_json::{Value, json};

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
        "merge_base": job.merge_base,
        "fork": job.fork,
        "denied": job.denied,
        "allowed": job.allowed,
        "held": each(&job.held, |held| json!({ "id": held.id, "method": held.method, "url": held.url, "headers": held.headers, "body": held.body.as_deref().map(decoded) })),
        "wait": job.wait.as_ref().map(|wait| json!({ "cause": wait.cause, "until": wait.until.map(time) })),
        "plan": job.plan.as_ref().map(|plan| json!({ "digest": plan.digest, "actions": each(&plan.actions, action) })),
        "run": job.run,
        "step": job.step,
        "attempts_spent": job.attempts_spent,
        "requested_by": job.requested_by,
        "strangers": job.strangers,
        "url": job.url,
        "created_at": time(job.created_at),
        "updated_at": time(job.updated_at),
    })
}

pub fn detail(detail: &JobDetail, of: &Job) -> Value {
    let mut value = job(of);
    value["body"] = json!(detail.body);
    value["comments"] = each(
        &detail.comments,
        |comment| json!({ "author": comment.author, "body": comment.body }),
    );
    value["summary"] = json!(detail.summary);
    value["verification"] = json!(detail.verification.as_ref().map(|found| {
        json!({ "command": found.command, "passed": found.failure.is_none(), "failure": found.failure, "fails_on_base": found.fails_on_base, "step": found.step })
}));
    value["cautions"] = json!(detail.cautions);
    value["published"] = json!(detail.published);
    value["override_reason"] = json!(detail.override_reason);
    value["spend"] = json!(detail.spend.map(spend));
    value["quarantine"] = json!(detail.quarantine);
    value["files"] = each(&detail.files, |file| {
        json!({ "path": file.path, "old_path": file.old_path, "change": file.change, "added": file.added, "removed": file.removed,
            "old_mode": file.old_mode, "new_mode": file.new_mode, "invisible": file.invisible })
    });
    value["runs"] = each(
        &detail.runs,
        |run| json!({ "run": run.number, "started_at": time(run.started_at), "sandbox": run.sandbox, "steps": run.steps, "spend": run.spend.map(spend) }),
    );
    value["findings"] = each(&detail.findings, |finding| {
        let Finding {
            severity,
            title,
            body,
            path,
            line,
            ..
        } = finding;
        json!({ "severity": severity, "title": title, "body": body, "path": path, "line": line })
    });
    value["mutations"] = json!(detail.mutations.as_ref().map(|mutations| {
        let files = each(&mutations.files, |file| {
            json!({ "path": file.path, "how": file.how, "expected": file.expected, "found": file.found })
        });
        json!({ "files": files, "count": mutations.count, "diff": mutations.diff })
    }));
    value["timeline"] = each(&detail.timeline, |entry| {
        serde_json::from_str(&entry.json).unwrap_or_default()
    });
    value
}

pub fn status(status: &DaemonStatus) -> Value {
    let repos = each(&status.repos, |repo| {
        json!({
            "name": repo.name,
            "forge": repo.forge,
            "executor": repo.executor,
            "paused": repo.paused,
            "polled_at": repo.polled_at.map(time),
            "cloning": repo.cloning.as_ref().map(|now| json!({ "phase": now.phase, "percent": now.percent })),
            "troubles": repo.troubles,
            "skipped": each(&repo.skipped, |skipped| json!({ "number": skipped.number, "why": skipped.why })),
            "rate_limit_remaining": repo.rate_limit_remaining,
            "policy": repo.policy.iter().map(|setting| (&setting.key, &*setting.value)).collect::<Value>(),
        })
    });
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
        "troubles": status.troubles,
        "read_only": status.read_only,
        "stopped": status.stopped,
        "repos": repos,
    })
}

fn spend(
    Spend {
        input,
        cache_read,
        output,
        tokens,
        microdollars,
    }: Spend,
) -> Value {
    let dollars = microdollars.map(|money| money as f64 / 1e6);
    json!({ "input": input, "cache_read": cache_read, "output": output, "tokens": tokens, "dollars": dollars })
}

fn action(action: &Action) -> Value {
    match &action.write {
        Some(Write::Push(push)) => {
            json!({ "type": "push", "branch": push.branch, "commit": push.commit, "message": push.message, "onto": push.onto })
        }
        Some(Write::OpenPullRequest(pull)) => {
            json!({ "type": "open_pull_request", "head": pull.head, "base": pull.base, "title": pull.title, "body": pull.body, "draft": pull.draft })
        }
        Some(Write::Comment(comment)) => {
            json!({ "type": "comment", "number": comment.number, "body": comment.body })
        }
        Some(Write::AddLabels(labels)) => json!({ "type": "add_labels", "labels": labels.names }),
        Some(Write::RequestReviews(reviewers)) => {
            json!({ "type": "request_reviews", "reviewers": reviewers.names })
        }
        Some(Write::CloseIssue(close)) => json!({ "type": "close_issue", "number": close.number }),
        Some(Write::StickyComment(comment)) => {
            json!({ "type": "sticky_comment", "number": comment.number, "body": comment.body })
        }
        Some(Write::InlineComments(InlineComments {
            number,
            commit,
            body,
            comments,
        })) => {
            let comments = each(
                comments,
                |each| json!({ "path": each.path, "line": each.line, "body": each.body }),
            );
            json!({ "type": "inline_comments", "number": number, "commit": commit, "body": body, "comments": comments })
        }
        Some(Write::SetStatus(SetStatus {
            commit,
            passing,
            description,
        })) => {
            json!({ "type": "set_status", "commit": commit, "passing": passing, "description": description })
        }
        None => json!({ "type": "unknown" }),
    }
}

fn each<T>(items: &[T], convert: impl Fn(&T) -> Value) -> Value {
    items.iter().map(convert).collect()
}

fn time(milliseconds: i64) -> String {
    Timestamp::from_millisecond(milliseconds)
        .unwrap_or_default()
        .to_string()
}
