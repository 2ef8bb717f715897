//! Gathers the daemon's status for a client.

use cordon_proto::v1;
use tonic::Status;

use crate::{
    config::{self, Dialect, Source},
    domain::{
        job::{Job, gate},
        policy::spend::Spend,
    },
    runner::{Repo, Runner},
    store::Pauses,
};

/// Returns the state of the queue and of each repository. `read_only` tells a viewer's client so.
pub async fn daemon_status(runner: &Runner, read_only: bool) -> Result<v1::DaemonStatus, Status> {
    let store = &runner.shared.store;
    let settings = runner.shared.config.settings();
    let repos = &settings.repos;
    let counts = store.counts().await?;
    let pauses = store.pauses().await?;
    let set_back = store.jobs_set_back().await?;

    let first_model = repos.iter().find_map(|repo| repo.config.models().next());
    let max_tokens_per_day = first_model.and_then(|model| model.budget.tokens.per_day);
    let max_microdollars_per_day = first_model.and_then(|model| model.budget.microdollars.per_day);
    let mut spend_today = Spend::default();
    for part in store.spend_today().await? {
        spend_today = spend_today.plus(part.spend);
    }

    Ok(v1::DaemonStatus {
        spend_today: first_model.map(|_| spend_today.into()),
        max_tokens_per_day,
        max_microdollars_per_day,
        version: env!("CARGO_PKG_VERSION").into(),
        paused: pauses.whole_queue(),
        workers: settings.config.workers,
        running: counts.running,
        queued: counts.queued,
        need_person: counts.need_person,
        unconfined: repos.iter().any(|repo| repo.config.is_unconfined()),
        repos: repos
            .iter()
            .map(|repo| repo_status(runner, repo, &pauses, &set_back))
            .collect(),
        stopped: runner.shared.stop.is_set(),
        read_only,
        troubles: runner.troubles(),
    })
}

fn repo_status(runner: &Runner, repo: &Repo, pauses: &Pauses, set_back: &[Job]) -> v1::RepoStatus {
    let mut troubles = repo.troubles(set_back);
    troubles.extend(runner.hindrances_in(&repo.config.name));
    let health = repo.health().clone();
    let policy = repo.config.summary().into_iter();
    let policy = policy.map(|(key, value)| v1::Setting {
        key: key.into(),
        value,
    });
    let skipped = health.skipped.into_iter();
    let skipped = skipped.map(|(number, why)| v1::Skipped { number, why });

    v1::RepoStatus {
        name: repo.config.name.clone(),
        forge: repo.config.forge().into(),
        executor: repo.config.executor().into(),
        paused: pauses.has(&repo.config.name),
        polled_at: health.polled_at.map(|at| at.as_millisecond()),
        troubles,
        cautions: cautions(&repo.config),
        policy: policy.collect(),
        skipped: skipped.collect(),
        rate_limit_remaining: repo.forge.rate_limit_remaining(),
        cloning: repo.clone_progress().map(|progress| v1::Progress {
            phase: progress.phase.to_string(),
            percent: progress.percent.into(),
        }),
    }
}

fn cautions(repo: &config::Repo) -> Vec<String> {
    let dialect = match &repo.source {
        Source::Forge { api, .. } => Some(api.dialect()),
        Source::Local(_) => None,
    };
    let is_local = dialect.is_none();

    gate::repo_cautions(&gate::RepoTraits {
        confinement: &repo.confinement,
        hides_editors: matches!(dialect, Some(Dialect::Gitea)),
        reviews: repo.workflow.review.enabled || is_local,
        pushes: repo.tier.publishes() && !is_local,
    })
}
