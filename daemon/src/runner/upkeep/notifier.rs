//! Runs the operator's `notify` command for what should not wait until somebody looks.

use std::{
    collections::HashSet,
    io,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{
    fs,
    io::AsyncWriteExt,
    process::Command,
    time::{sleep, timeout},
};

use super::notifications::{Outages, about_a_job, is_notable};
use crate::{
    config::Notify,
    domain::{review::admission::Forks, text::posted},
    gateway::SECRET_VARIABLES,
    os::process::ProcessGroup,
    runner::shared::{Shared, disk},
    store::Entry,
};

const COMMAND_TIME: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_secs(1);
const MAX_TEXT: usize = 1000;

/// Follows the audit log, the budgets and the repositories' health, and sends notifications.
pub struct Notifier {
    shared: Arc<Shared>,
    /// Why the command failed the last time that it ran, if it did.
    failure: Mutex<Option<String>>,
}

/// What the operator has been told so far.
struct Told {
    /// The last audit entry that has been looked at.
    cursor: u64,
    /// A message for each daily budget that is spent.
    spent_budgets: HashSet<String>,
    /// The address of each model's provider that takes no call.
    blocked_providers: HashSet<String>,
    outages: Outages,
}

impl Notifier {
    /// Makes the part. It does nothing while the config has no `notify`.
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            failure: Mutex::default(),
        }
    }

    /// Returns a message if the latest run of the command failed.
    pub fn trouble(&self) -> Option<String> {
        self.failure.lock().expect("no holder panics").clone()
    }

    /// Returns the audit entry at which the last daemon stopped, so a crash loses no notification.
    ///
    /// If no daemon has notified before, this is the latest entry.
    pub async fn cursor(&self) -> Result<u64> {
        let head = self.shared.store.cursor().await?;
        let text = fs::read_to_string(self.shared.layout.notified()).await;
        let stored: Option<u64> = text.ok().and_then(|text| text.parse().ok());
        Ok(stored.map_or(head, |stored| stored.min(head)))
    }

    /// Looks for something to notify of each second, for ever. It starts after the entry `cursor`.
    pub async fn keep_notifying(self: Arc<Self>, cursor: u64) {
        let mut settings = self.shared.config.subscribe();
        let mut told = Told {
            cursor,
            spent_budgets: HashSet::new(),
            blocked_providers: HashSet::new(),
            outages: Outages::default(),
        };

        loop {
            if self.command().is_none() {
                // This fails only without a sender, which lives as long as `self`.
                settings
                    .wait_for(|settings| settings.config.notify.is_some())
                    .await
                    .ok();
                // What happened before the command was configured is no longer news.
                told.cursor = self.shared.store.cursor().await.unwrap_or(told.cursor);
            }
            if let Err(error) = self.look(&mut told).await {
                tracing::warn!("cannot look for what to notify of: {error:#}");
            }
            sleep(TICK).await;
        }
    }

    async fn look(&self, told: &mut Told) -> Result<()> {
        self.look_at_jobs(&mut told.cursor).await?;
        self.look_at_budgets(&mut told.spent_budgets).await?;
        self.look_at_providers(&mut told.blocked_providers).await;
        self.look_for_outages(&mut told.outages).await
    }

    async fn look_at_jobs(&self, cursor: &mut u64) -> Result<()> {
        while let entries @ [.., last] = &self.shared.store.entries_after(*cursor).await?[..] {
            for entry in entries.iter().filter(|entry| is_notable(entry)) {
                self.notify_of(entry).await?;
            }
            *cursor = last.seq;

            let file = self.shared.layout.notified();
            let draft = file.with_extension("new");
            fs::write(&draft, cursor.to_string()).await?;
            fs::rename(draft, file).await?;
        }
        Ok(())
    }

    async fn notify_of(&self, entry: &Entry) -> Result<()> {
        let mut job = self.shared.store.job(entry.job.unwrap_or_default()).await?;
        let scanner = self.shared.config.scanner();
        job.origin.title.mask(&scanner);
        if let Some(detail) = &mut job.progress.detail {
            scanner.mask(detail);
        }

        if let Some(notification) = about_a_job(&job, entry) {
            self.send(notification).await;
        }
        Ok(())
    }

    async fn look_at_budgets(&self, known: &mut HashSet<String>) -> Result<()> {
        let today = self.shared.store.spend_today().await?;
        let mut spent = HashSet::new();
        for repo in &self.shared.config.settings().repos {
            let reviews_forks = repo.config.workflow.review.forks != Forks::Off;
            for model in repo.config.models() {
                spent.extend(
                    model
                        .budget
                        .reached_caps(&repo.config.name, reviews_forks, &today),
                );
            }
        }

        for text in spent.difference(known) {
            self.send(json!({ "event": "budget_spent", "text": text }))
                .await;
        }
        *known = spent;
        Ok(())
    }

    async fn look_at_providers(&self, known: &mut HashSet<String>) {
        let mut blocked = HashSet::new();
        for standing in self.shared.config.settings().providers.standings() {
            let address = standing.provider.server.url.to_string();
            if let Some(text) = standing.block()
                && blocked.insert(address.clone())
                && !known.contains(&address)
            {
                self.send(json!({ "event": "provider_refuses", "text": text }))
                    .await;
            }
        }
        *known = blocked;
    }

    async fn look_for_outages(&self, outages: &mut Outages) -> Result<()> {
        let Some(Notify { after, .. }) = self.command() else {
            return Ok(());
        };

        let set_back = self.shared.store.jobs_set_back().await?;
        for repo in &self.shared.config.settings().repos {
            let first_trouble = repo.troubles(&set_back).into_iter().next();
            let trouble = first_trouble.or_else(|| disk::too_full_to_start(&self.shared));
            if let Some(notification) = outages.observe(&repo.config.name, trouble, after) {
                self.send(notification).await;
            }
        }
        Ok(())
    }

    /// Runs the command once. A failure shows in `status`, and the notification is not sent again.
    async fn send(&self, mut notification: Value) {
        // The text is likely to end up in a chat, where a title must not mention anyone or link.
        let text = notification["text"].as_str().unwrap_or_default().into();
        notification["text"] =
            posted::one_line(&text, MAX_TEXT, &posted::Closing::default()).into();
        notification["at"] = json!(Timestamp::now());

        let ran = timeout(COMMAND_TIME, self.run_command(&notification)).await;
        let error = ran.context("it took more than 30 seconds").flatten().err();
        let failure = error.map(|error| format!("the `notify` command failed: {error:#}"));
        if let Some(failure) = &failure {
            tracing::warn!("{failure}");
        }
        *self.failure.lock().expect("no holder panics") = failure;
    }

    async fn run_command(&self, notification: &Value) -> Result<()> {
        let Some(notify) = self.command() else {
            return Ok(());
        };
        let mut command = Command::new(&notify.command[0]);
        command
            .args(&notify.command[1..])
            .current_dir(&notify.directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0);

        // The command has no need of the secrets in the daemon's environment.
        for name in SECRET_VARIABLES {
            command.env_remove(name);
        }
        for repo in self.shared.config.repos_in_use() {
            for name in repo.config.secrets().filter_map(|secret| secret.variable()) {
                command.env_remove(name);
            }
        }

        let mut child = command.spawn()?;
        let mut group = ProcessGroup::of(&child);
        let mut input = child.stdin.take().context("it has no input")?;
        let written = input
            .write_all(format!("{notification}\n").as_bytes())
            .await;
        drop(input);

        let status = child.wait().await?;
        group.release();
        ensure!(
            status.success(),
            "{status}. The daemon's log has what it printed"
        );
        match written {
            // A command need not read the notification.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }

    fn command(&self) -> Option<Notify> {
        self.shared.config.settings().config.notify.clone()
    }
}
