//! `cordon doctor` examines the set-up, and shows what a worker can really do on this host.

mod checklist;
mod checks;
mod cluster;
mod diagnosis;
mod gates;
mod model;
mod probe_run;
mod setup;
mod throwaway;

use std::{path::Path, pin::pin};

use anyhow::anyhow;
pub use diagnosis::{Diagnosis, Grade, Update};
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Config, Repo},
    domain::sandbox::Confinement,
};

/// What the doctor does besides its usual tests.
#[derive(Clone, Copy)]
pub struct Extras {
    /// Time a `stop-all` and a fresh run.
    pub drill: bool,
    /// Run each repository's services, `setup` and `verify`.
    pub checks: bool,
}

/// Examines the set-up that a config file describes. `update` gets each result as it comes.
///
/// If `stop` completes, the doctor cleans up what it has started, and reports a failure.
pub async fn doctor(
    file: &Path,
    extras: Extras,
    stop: impl Future<Output = ()>,
    mut update: impl FnMut(Update),
) {
    let mut report = |diagnosis| update(Update::Found(diagnosis));
    let config = match Config::check(file).await {
        Ok(config) => {
            let observed = format!("{} is valid, and its secrets can be read", file.display());
            report(Diagnosis::new("config", observed));
            config
        }
        Err(error) => {
            let remedy = "Correct the config as that message says.";
            report(Diagnosis::failed("config", error, remedy));

            // The daemon starts in spite of a setting that is sure to fail, so the rest counts.
            match Config::load(file) {
                Ok(config) if config.check_secrets().await.is_ok() => config,
                _ => return,
            }
        }
    };

    let interrupted = CancellationToken::new();
    let mut examining = pin!(examine(&config, extras, &interrupted, &mut update));
    tokio::select! {
        () = &mut examining => return,
        () = stop => interrupted.cancel(),
    }
    examining.await;
}

async fn examine(
    config: &Config,
    extras: Extras,
    interrupted: &CancellationToken,
    update: &mut impl FnMut(Update),
) {
    let mut report = |diagnosis| update(Update::Found(diagnosis));
    interrupted
        .run_until_cancelled(examine_setup(config, &mut report))
        .await;

    for group in group_by_sandbox(&config.repos) {
        if interrupted.is_cancelled() {
            break;
        }
        let repo = group[0];
        let diagnoses = match &repo.confinement {
            Confinement::Host => vec![unconfined()],
            Confinement::Isolated(sandbox) => {
                let mut diagnoses = cluster::examine(sandbox).await;
                if diagnoses.iter().all(|it| it.grade != Grade::Fail) {
                    let probing = probe_run::run(config, repo, sandbox, extras.drill, interrupted);
                    diagnoses.extend(probing.await);
                }
                diagnoses
            }
        };

        let names: Vec<_> = group.iter().map(|repo| repo.name.as_str()).collect();
        for diagnosis in diagnoses {
            report(diagnosis.about(&names.join(", ")));
        }
    }

    for repo in &config.repos {
        if extras.checks && !interrupted.is_cancelled() {
            checks::run(config, repo, interrupted, update).await;
        }
    }

    if interrupted.is_cancelled() {
        let error = anyhow!("it was interrupted");
        update(Update::Found(Diagnosis::failed(
            "doctor",
            error,
            "Run it again.",
        )));
    }
}

async fn examine_setup(config: &Config, report: &mut impl FnMut(Diagnosis)) {
    for diagnosis in setup::host(config).await {
        report(diagnosis);
    }
    for repo in &config.repos {
        report(setup::forge(repo).await.about(&repo.name));
        for diagnosis in model::models(repo).await {
            report(diagnosis.about(&repo.name));
        }
    }
}

/// Groups the repositories that can share one probe run. No group is empty.
fn group_by_sandbox(repos: &[Repo]) -> Vec<Vec<&Repo>> {
    let mut groups: Vec<Vec<&Repo>> = Vec::new();
    for repo in repos {
        match groups.iter_mut().find(|group| are_alike(group[0], repo)) {
            Some(group) => group.push(repo),
            None => groups.push(vec![repo]),
        }
    }
    groups
}

fn are_alike(one: &Repo, other: &Repo) -> bool {
    one.confinement == other.confinement
        && one.tier == other.tier
        && one.worker.command == other.worker.command
        && one.reviewer.worker.command == other.reviewer.worker.command
        && probe_run::required_programs(one) == probe_run::required_programs(other)
        && one.auto_approval.kinds == other.auto_approval.kinds
}

fn unconfined() -> Diagnosis {
    let observed = "none: workers run on the host, with the daemon's rights";
    let remedy = "Remove executor = \"host\", and give it an `image`.";
    Diagnosis::new("runtime isolation", observed).fail_if(true, remedy)
}
