//! Reports the daemon's state in Prometheus's text format.

use anyhow::Result;
use cordon_proto::v1;
use jiff::Timestamp;
use prometheus::{Gauge, GaugeVec, Opts, Registry, TextEncoder};

use super::status::daemon_status;
use crate::{domain::job::State, runner::Runner, store::Store};

/// Returns every metric as it is now. Nothing is kept between calls.
pub async fn text(runner: &Runner) -> Result<String> {
    let status = daemon_status(runner, true).await?;
    let metrics = Metrics(Registry::new_custom(Some("cordon".into()), None)?);

    metrics.add_queue(&status)?;
    metrics.add_spend(status.spend_today.unwrap_or_default())?;
    metrics.add_repos(&status.repos)?;
    metrics.add_store(&runner.shared.store).await?;
    let free_bytes = runner.shared.layout.space()?.bytes as f64;
    metrics.add(
        "disk_free_bytes",
        "On the state directory's file system.",
        free_bytes,
    )?;

    Ok(TextEncoder::new().encode_to_string(&metrics.0.gather())?)
}

struct Metrics(Registry);

impl Metrics {
    fn add_queue(&self, status: &v1::DaemonStatus) -> Result<()> {
        self.add("workers", "Slots for runs.", status.workers)?;
        self.add("running", "Jobs that are in a run.", status.running)?;
        self.add("queued", "Jobs that wait for a slot.", status.queued)?;
        self.add(
            "need_person",
            "Jobs that wait for a decision, failed ones included.",
            status.need_person,
        )?;
        self.add("paused", "1 if the whole queue is paused.", status.paused)?;
        self.add("stopped", "1 after stop-all.", status.stopped)?;
        self.add(
            "troubles",
            "What is wrong apart from any repository.",
            status.troubles.len() as f64,
        )
    }

    fn add_spend(&self, today: v1::Spend) -> Result<()> {
        let dollars = today.microdollars() as f64 / 1e6;
        self.add(
            "tokens_today",
            "Weighted tokens since midnight UTC.",
            today.tokens as f64,
        )?;
        self.add(
            "dollars_today",
            "Their price, if the config has prices.",
            dollars,
        )
    }

    fn add_repos(&self, repos: &[v1::RepoStatus]) -> Result<()> {
        let by_repo = |name, help| self.add_labelled(name, help, &["repo"]);
        let troubles = by_repo("repo_troubles", "What is wrong with a repository.")?;
        let polled = by_repo(
            "repo_last_poll_timestamp_seconds",
            "When its last poll ended.",
        )?;
        let remaining = by_repo(
            "repo_rate_limit_remaining",
            "Requests that its forge still allows.",
        )?;

        for repo in repos {
            let labels = [&repo.name];
            troubles
                .with_label_values(&labels)
                .set(repo.troubles.len() as f64);
            if let Some(milliseconds) = repo.polled_at {
                let seconds = milliseconds as f64 / 1e3;
                polled.with_label_values(&labels).set(seconds);
            }
            if let Some(requests) = repo.rate_limit_remaining {
                remaining.with_label_values(&labels).set(requests as f64);
            }
        }
        Ok(())
    }

    async fn add_store(&self, store: &Store) -> Result<()> {
        let mut longest_wait: f64 = 0.0;
        for job in store.jobs_in(&State::AT_THE_GATE).await? {
            let wait = Timestamp::now().duration_since(job.updated_at);
            longest_wait = longest_wait.max(wait.as_secs_f64());
        }
        self.add(
            "longest_wait_seconds",
            "How long a job at the gate has been unchanged.",
            longest_wait,
        )?;

        let entries = store.cursor().await? as f64;
        self.add("audit_entries", "The length of the audit log.", entries)?;

        let jobs =
            self.add_labelled("jobs", "Jobs, by repository and state.", &["repo", "state"])?;
        for (repo, state, count) in store.counts_by_repo_and_state().await? {
            jobs.with_label_values(&[repo, state]).set(count as f64);
        }
        Ok(())
    }

    fn add(&self, name: &str, help: &str, value: impl Into<f64>) -> Result<()> {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value.into());
        Ok(self.0.register(Box::new(gauge))?)
    }

    fn add_labelled(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(gauge.clone()))?;
        Ok(gauge)
    }
}
