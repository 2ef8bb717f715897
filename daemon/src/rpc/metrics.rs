//! The daemon's state, in Prometheus's text format.

use anyhow::Result;
use jiff::Timestamp;
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};

use super::views;
use crate::{domain::job::State, runner::Runner};

pub async fn text(runner: &Runner) -> Result<String> {
    let (status, registry) = (
        views::status(runner, true).await?,
        Registry::new_custom(Some("cordon".into()), None)?,
    );
    let gauge = |name: &str, help: &str, labels: &[&str]| {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let waiting = runner.shared.store.jobs_in(&State::AT_THE_GATE).await?;
    let longest = waiting
        .iter()
        .map(|job| {
            Timestamp::now()
                .duration_since(job.updated_at)
                .as_secs_f64()
        })
        .fold(0.0, f64::max);
    let today = status.spend_today.unwrap_or_default();
    for (name, help, value) in [
        ("workers", "Slots for runs.", status.workers.into()),
        ("running", "Jobs that are in a run.", status.running.into()),
        ("queued", "Jobs that wait for a slot.", status.queued.into()),
        (
            "need_person",
            "Jobs that wait for a decision.",
            status.need_person.into(),
        ),
        (
            "longest_wait_seconds",
            "How long a job at the gate has been unchanged.",
            longest,
        ),
        (
            "paused",
            "1 if the whole queue is paused.",
            status.paused.into(),
        ),
        ("stopped", "1 after stop-all.", status.stopped.into()),
        (
            "troubles",
            "What is wrong apart from any repository.",
            status.troubles.len() as f64,
        ),
        (
            "tokens_today",
            "Weighted tokens since midnight UTC.",
            today.tokens as f64,
        ),
        (
            "dollars_today",
            "Their price, if the config has prices.",
            today.microdollars() as f64 / 1e6,
        ),
        (
            "disk_free_bytes",
            "On the state directory's file system.",
            runner.shared.layout.space()?.bytes as f64,
        ),
        (
            "audit_entries",
            "The length of the audit log.",
            runner.shared.store.cursor().await? as f64,
        ),
    ] {
        gauge(name, help, &[])?
            .with_label_values::<&str>(&[])
            .set(value);
    }
    let jobs = gauge("jobs", "Jobs, by repository and state.", &["repo", "state"])?;
    for (repo, state, count) in runner.shared.store.counts_by_repo_and_state().await? {
        jobs.with_label_values(&[repo, state]).set(count as f64);
    }
    let troubles = gauge(
        "repo_troubles",
        "What is wrong with a repository.",
        &["repo"],
    )?;
    let polled = gauge(
        "repo_last_poll_timestamp_seconds",
        "When its last poll ended.",
        &["repo"],
    )?;
    let remaining = gauge(
        "repo_rate_limit_remaining",
        "Requests that its forge still allows.",
        &["repo"],
    )?;
    for repo in &status.repos {
        troubles
            .with_label_values(&[&repo.name])
            .set(repo.troubles.len() as f64);
        repo.polled_at.iter().for_each(|at| {
            polled
                .with_label_values(&[&repo.name])
                .set(*at as f64 / 1e3)
        });
        repo.rate_limit_remaining
            .iter()
            .for_each(|left| remaining.with_label_values(&[&repo.name]).set(*left as f64));
    }
    Ok(TextEncoder::new().encode_to_string(&registry.gather())?)
}
