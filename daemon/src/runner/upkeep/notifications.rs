//! Decides what the operator is notified of. Each notification is a JSON object with a `text`.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    domain::{
        job::{Job, State},
        text::shorten::shorten,
    },
    store::Entry,
};

/// The audit events by which a job can come to need a person, or to have failed.
const NOTABLE_EVENTS: [&str; 10] = [
    "delayed",
    "alarmed",
    "interrupted",
    "suspended",
    "write_held",
    "planned",
    "flagged",
    "worker_failed",
    "infrastructure_failed",
    "approval_lapsed",
];

/// Returns true if [`about_a_job`] could give a notification for this entry.
pub fn is_notable(entry: &Entry) -> bool {
    NOTABLE_EVENTS.contains(&entry.event.as_str())
}

/// Returns a notification if `entry` left the job failed or in need of a person, and it still is.
pub fn about_a_job(job: &Job, entry: &Entry) -> Option<Value> {
    let Job {
        origin, progress, ..
    } = job;
    let entry: Value = serde_json::from_str(&entry.json).ok()?;
    let has_moved_on = entry["state"] != json!(progress.state) || entry["run"] != progress.run;
    if has_moved_on {
        return None;
    }

    let (event, what) = match progress.state {
        State::AwaitingApproval => ("needs_person", "awaits approval"),
        State::NeedsAttention => ("needs_person", "needs attention"),
        State::Running if !progress.gateway.held.is_empty() => {
            ("needs_person", "waits to write through a route")
        }
        State::Failed => ("failed", "failed"),
        _ => return None,
    };
    let number = origin
        .number()
        .map(|number| format!("#{number}"))
        .unwrap_or_default();
    let reason = progress
        .reason
        .map(|reason| format!(" ({reason})"))
        .unwrap_or_default();
    let title = shorten(origin.title.raw(), 200);

    Some(json!({
        "event": event,
        "repo": origin.repo,
        "text": format!("Job {} {what}{reason}: {}{number} {title}", job.id, origin.repo),
        "job": {
            "id": job.id,
            "kind": origin.kind,
            "number": origin.number(),
            "title": origin.title,
            "url": origin.url(),
            "state": progress.state,
            "reason": progress.reason,
            "detail": progress.detail,
            "verdict": progress.latest_run.verdict,
        },
    }))
}

/// The repositories that have a trouble, by name.
#[derive(Default)]
pub struct Outages(HashMap<String, Outage>);

struct Outage {
    since: Instant,
    last_seen: Instant,
    was_announced: bool,
}

impl Outages {
    /// Notes whether a repository has a trouble now, and returns a notification if one is due.
    ///
    /// An outage is announced once it has lasted for `after`. Its end is announced once the trouble
    /// has stayed away for as long, since a trouble is out of sight while its job tries again.
    pub fn observe(
        &mut self,
        repo: &str,
        trouble: Option<String>,
        after: Duration,
    ) -> Option<Value> {
        let now = Instant::now();
        let Some(outage) = self.0.get_mut(repo) else {
            if trouble.is_some() {
                self.0.insert(
                    repo.into(),
                    Outage {
                        since: now,
                        last_seen: now,
                        was_announced: false,
                    },
                );
            }
            return None;
        };

        if let Some(trouble) = trouble {
            outage.last_seen = now;
            if outage.was_announced || now - outage.since < after {
                return None;
            }
            outage.was_announced = true;
            return Some(
                json!({ "event": "outage", "repo": repo, "text": format!("{repo}: {trouble}") }),
            );
        }

        if now - outage.last_seen < after {
            return None;
        }
        let ended = self.0.remove(repo)?;
        let text = format!("{repo} works again");
        ended
            .was_announced
            .then(|| json!({ "event": "recovered", "repo": repo, "text": text }))
    }
}
