//! `cordon doctor`: checks the set-up, and shows what a worker can really do on this host.

mod checklist;
mod probe_run;
mod setup;

use std::path::Path;

use tokio_util::sync::CancellationToken;

use crate::{config::Config, domain::sandbox::Confinement};

pub struct Check {
    /// The repositories that it is about. Empty if it is about all.
    pub repos: String,
    pub name: &'static str,
    pub standing: Standing,
    pub observed: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Standing {
    Ok,
    Warn,
    Fail,
}

impl Check {
    fn ok(name: &'static str, observed: impl Into<String>) -> Self {
        Self {
            repos: String::new(),
            name,
            standing: Standing::Ok,
            observed: observed.into(),
            remedy: None,
        }
    }

    /// The worst of what is wrong decides.
    fn unless(mut self, wrong: bool, standing: Standing, remedy: impl Into<String>) -> Self {
        if wrong && self.standing != Standing::Fail {
            (self.standing, self.remedy) = (standing, Some(remedy.into()));
        }
        self
    }

    fn failed(name: &'static str, error: impl Into<anyhow::Error>, remedy: &str) -> Self {
        Self::ok(name, format!("{:#}", error.into())).unless(true, Standing::Fail, remedy)
    }
}

/// `report` gets each check as it is made. When `stop` completes, what was started is cleaned up.
pub async fn doctor(
    file: &Path,
    drill: bool,
    stop: impl Future<Output = ()>,
    mut report: impl FnMut(Check),
) {
    let config = match Config::check(file).await {
        Ok(config) => config,
        Err(error) => return report(Check::failed("config", error, "Correct it as that says.")),
    };
    report(Check::ok(
        "config",
        format!("{} is valid, and its secrets can be read", file.display()),
    ));
    let interrupted = CancellationToken::new();
    let mut checks = std::pin::pin!(check_all(&config, drill, &interrupted, &mut report));
    tokio::select! {
        () = &mut checks => return,
        () = stop => interrupted.cancel(),
    }
    checks.await;
}

async fn check_all(
    config: &Config,
    drill: bool,
    interrupted: &CancellationToken,
    report: &mut impl FnMut(Check),
) {
    let outside = async {
        setup::host(config).await.into_iter().for_each(&mut *report);
        for repo in &config.repos {
            let checks = [Some(setup::forge(repo).await), setup::model(repo).await];
            checks.into_iter().flatten().for_each(|check| {
                report(Check {
                    repos: repo.name.clone(),
                    ..check
                })
            });
        }
    };
    interrupted.run_until_cancelled(outside).await;

    // Repositories with the same sandbox share one probe.
    let key = |repo: &crate::config::Repo| {
        (
            repo.confinement.clone(),
            repo.tier,
            repo.worker.command.clone(),
            repo.auto_approve.clone(),
        )
    };
    for (index, repo) in config
        .repos
        .iter()
        .enumerate()
        .take_while(|_| !interrupted.is_cancelled())
    {
        if config.repos[..index]
            .iter()
            .any(|earlier| key(earlier) == key(repo))
        {
            continue;
        }
        let alike: Vec<_> = config
            .repos
            .iter()
            .filter(|other| key(other) == key(repo))
            .map(|other| other.name.as_str())
            .collect();
        let checks = match repo.confinement {
            Confinement::Host => {
                let remedy = "Remove executor = \"host\", and give it an `image`.";
                vec![
                    Check::ok(
                        "runtime isolation",
                        "none: workers run on the host, with the daemon's rights",
                    )
                    .unless(true, Standing::Fail, remedy),
                ]
            }
            Confinement::Isolated(_) => probe_run::rehearse(config, repo, drill, interrupted).await,
        };
        checks.into_iter().for_each(|check| {
            report(Check {
                repos: alike.join(", "),
                ..check
            })
        });
    }
    if interrupted.is_cancelled() {
        report(Check::failed(
            "doctor",
            anyhow::anyhow!("it was interrupted"),
            "Run it again.",
        ));
    }
}
