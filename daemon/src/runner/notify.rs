//! Runs the operator's `notify` command for what should not wait until somebody looks.

use std::{
    collections::{HashMap, HashSet},
    fs,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use super::Runner;
use crate::{
    config::Notify,
    domain::{
        job::{Job, State},
        review::admission::Forks,
        text::{posted, shorten::shorten},
    },
    os::process::ProcessGroup,
    store::Entry,
};

const COMMAND_TIME: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_secs(1);
/// The events by which a job can come to need a person, or to have failed.
const ARRIVALS: [&str; 9] = [
    "delayed",
    "alarmed",
    "interrupted",
    "write_held",
    "planned",
    "flagged",
    "worker_failed",
    "infrastructure_failed",
    "approval_lapsed",
];

struct Notifier<'a> {
    runner: &'a Runner,
    /// By repository.
    outages: HashMap<String, Outage>,
    spent: HashSet<String>,
}

struct Outage {
    since: Instant,
    seen: Instant,
    told: bool,
}

impl Runner {
    pub(super) async fn keep_notifying(self: Arc<Self>, mut cursor: u64) {
        let (mut notifier, mut settings) = (
            Notifier {
                runner: &self,
                outages: HashMap::new(),
                spent: HashSet::new(),
            },
            self.settings.subscribe(),
        );
        loop {
            if self.settings().config.notify.is_none() {
                // The sender lives as long as the runner.
                settings
                    .wait_for(|settings| settings.config.notify.is_some())
                    .await
                    .ok();
                cursor = self.store.cursor().await.unwrap_or(cursor);
            }
            if let Err(error) = notifier.round(&mut cursor).await {
                tracing::warn!("cannot look for what to notify of: {error:#}");
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Where the last daemon stopped, so that a crash loses no notification. At first, the present.
    pub(super) async fn notified(&self) -> Result<u64> {
        let head = self.store.cursor().await?;
        let stored = fs::read_to_string(self.layout.notified())
            .ok()
            .and_then(|text| text.parse().ok());
        Ok(stored.map_or(head, |stored: u64| stored.min(head)))
    }
}

impl Notifier<'_> {
    async fn round(&mut self, cursor: &mut u64) -> Result<()> {
        let store = &self.runner.store;
        while let entries @ [.., last] = &store.entries_after(*cursor).await?[..] {
            for entry in entries
                .iter()
                .filter(|entry| ARRIVALS.contains(&entry.event.as_str()))
            {
                let mut job = store.job(entry.job.unwrap_or_default()).await?;
                job.origin.title.mask(&self.runner.scanner());
                job.progress
                    .detail
                    .iter_mut()
                    .for_each(|detail| _ = self.runner.scanner().mask(detail));
                if let Some(event) = about(&job, entry) {
                    self.send(event).await;
                }
            }
            *cursor = last.seq;
            let file = self.runner.layout.notified();
            fs::write(file.with_extension("new"), cursor.to_string())?;
            fs::rename(file.with_extension("new"), file)?;
        }
        self.look_at_budgets().await?;
        self.look_for_outages().await
    }

    async fn look_at_budgets(&mut self) -> Result<()> {
        let today = self.runner.store.spend_today().await?;
        let mut spent = HashSet::new();
        for repo in &self.runner.settings().repos {
            let (name, model) = (&repo.config.name, repo.config.model.iter());
            spent.extend(model.flat_map(|model| {
                model.budget.spent(
                    name,
                    repo.config.workflow.review.forks != Forks::Off,
                    &today,
                )
            }));
        }
        for text in spent.difference(&self.spent) {
            self.send(json!({ "event": "budget_spent", "text": text }))
                .await;
        }
        self.spent = spent;
        Ok(())
    }

    async fn look_for_outages(&mut self) -> Result<()> {
        let Some(Notify { after, .. }) = self.runner.settings().config.notify else {
            return Ok(());
        };
        let (set_back, now) = (self.runner.store.set_back().await?, Instant::now());
        for repo in &self.runner.settings().repos {
            let (name, trouble) = (
                &repo.config.name,
                repo.troubles(&set_back)
                    .into_iter()
                    .next()
                    .or_else(|| self.runner.lack_of_space()),
            );
            let fresh = Outage {
                since: now,
                seen: now,
                told: false,
            };
            let (event, text) = match (trouble, self.outages.get_mut(name)) {
                (Some(_), None) => {
                    self.outages.insert(name.clone(), fresh);
                    continue;
                }
                (Some(trouble), Some(outage)) => {
                    outage.seen = now;
                    if now - outage.since < after || std::mem::replace(&mut outage.told, true) {
                        continue;
                    }
                    ("outage", format!("{name}: {trouble}"))
                }
                // A trouble is out of sight while its job tries again, so it must stay away for a while.
                (None, Some(outage)) if now - outage.seen >= after => {
                    if !self.outages.remove(name).is_some_and(|outage| outage.told) {
                        continue;
                    }
                    ("recovered", format!("{name} works again"))
                }
                (None, _) => continue,
            };
            self.send(json!({ "event": event, "repo": name, "text": text }))
                .await;
        }
        Ok(())
    }

    async fn send(&self, mut event: Value) {
        // It is likely to end up in a chat, where a title must not mention or link.
        event["text"] =
            posted::one_line(&event["text"].as_str().unwrap_or_default().into(), 1000).into();
        event["at"] = json!(Timestamp::now());
        let ran = timeout(COMMAND_TIME, self.run(&event))
            .await
            .context("it took more than 30 seconds")
            .flatten();
        let failure = ran
            .err()
            .map(|error| format!("the `notify` command failed: {error:#}"));
        failure
            .iter()
            .for_each(|failure| tracing::warn!("{failure}"));
        *self.runner.notify_failure.lock().expect("no holder panics") = failure;
    }

    async fn run(&self, event: &Value) -> Result<()> {
        let Some(settings) = self.runner.settings().config.notify.clone() else {
            return Ok(());
        };
        let mut command = Command::new(&settings.command[0]);
        command
            .args(&settings.command[1..])
            .current_dir(&settings.directory);
        for name in self
            .runner
            .repos_in_use()
            .iter()
            .flat_map(|repo| repo.config.secrets())
            .filter_map(|secret| secret.variable())
        {
            command.env_remove(name);
        }
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()?;
        let mut group = ProcessGroup::of(&child);
        let fed = child
            .stdin
            .take()
            .context("it has no input")?
            .write_all(format!("{event}\n").as_bytes())
            .await;
        let status = child.wait().await?;
        group.release();
        ensure!(
            status.success(),
            "{status}. The daemon's log has what it printed"
        );
        // A command need not read the event.
        fed.or_else(|error| {
            if error.kind() == std::io::ErrorKind::BrokenPipe {
                Ok(())
            } else {
                Err(error.into())
            }
        })
    }
}

/// `None` if the entry left the job in another state, or somebody has decided on it since.
fn about(job: &Job, entry: &Entry) -> Option<Value> {
    let (origin, progress) = (&job.origin, &job.progress);
    let entry: Value = serde_json::from_str(&entry.json).ok()?;
    if entry["state"] != json!(progress.state) || entry["run"] != progress.run {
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
            "id": job.id, "kind": origin.kind, "number": origin.number(), "title": origin.title,
            "url": origin.url(), "state": progress.state, "reason": progress.reason,
            "detail": progress.detail, "verdict": progress.latest_run.verdict,
        },
    }))
}
