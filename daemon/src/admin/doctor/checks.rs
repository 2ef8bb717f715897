//! `doctor --checks`: runs a repository's own commands, and says what to change if they fail.

use anyhow::Result;
use bytesize::ByteSize;
use tokio_util::sync::CancellationToken;

use super::{
    diagnosis::{Diagnosis, Update},
    throwaway,
};
use crate::{
    config::{Config, Repo},
    domain::{
        policy::egress::{Destination, Rule, SETS},
        sandbox::{Confinement, Network},
    },
    gateway::Obstacle,
    runner::{CacheUse, PartOutcome, TrialEvent, TrialPart, try_the_base},
};

/// How many lines of a failed step's output are shown.
const OUTPUT_LINES: usize = 20;

/// Tries the services, `setup` and `verify` of `repo` on its base, and cleans up afterwards.
pub async fn run(
    config: &Config,
    repo: &Repo,
    interrupted: &CancellationToken,
    report: &mut impl FnMut(Update),
) {
    let has_services = !repo.confinement.services().is_empty();
    if repo.setup.is_none() && repo.verify.is_none() && !has_services {
        let nothing = Diagnosis::new("checks", "there is no `setup`, `verify` or service to try");
        let nothing = nothing.warn_if(true, "Set `verify`, so that each fix is tested.");
        return report(Update::Found(nothing.about(&repo.name)));
    }

    if let Err(error) = try_in_a_throwaway_daemon(config, repo, interrupted, report).await {
        let remedy = "Fix what that message names, and run this again.";
        let failed = Diagnosis::failed("checks", error, remedy);
        report(Update::Found(failed.about(&repo.name)));
    }
}

async fn try_in_a_throwaway_daemon(
    config: &Config,
    repo: &Repo,
    interrupted: &CancellationToken,
    report: &mut impl FnMut(Update),
) -> Result<()> {
    let directory = throwaway::directory(config)?;
    let runner = throwaway::runner(config, repo.clone(), &directory)?;
    let opened = runner.shared.config.settings().repos[0].clone();

    let mut on_event = |event| match event {
        TrialEvent::Began(part) => report(Update::Began {
            repo: repo.name.clone(),
            name: name_of(part),
        }),
        TrialEvent::Ended(part, outcome) => {
            // A step chose the names of the hosts that it was denied.
            let mut diagnosis = diagnose(repo, part, &outcome).about(&repo.name);
            let scanner = runner.shared.config.scanner();
            for text in diagnosis.remedy.iter_mut().chain([&mut diagnosis.observed]) {
                scanner.mask(text);
            }
            report(Update::Found(diagnosis));
        }
    };
    try_the_base(&runner.shared, opened.clone(), interrupted, &mut on_event).await;

    // A token that is not revoked expires within the hour.
    opened.forge.revoke(None).await.ok();
    runner.sweeper.discard_everything().await
}

fn name_of(part: TrialPart) -> &'static str {
    match part {
        TrialPart::Checkout => "checks: checkout",
        TrialPart::Setup => "checks: setup",
        TrialPart::WarmSetup => "checks: setup from cache",
        TrialPart::Services => "checks: services",
        TrialPart::Verify => "checks: verify",
    }
}

fn diagnose(repo: &Repo, part: TrialPart, outcome: &PartOutcome) -> Diagnosis {
    let allow_advice = advice_on_denials(repo, part, &outcome.obstacles);
    if let Some(failure) = &outcome.failure {
        let mut observed = format!("failed after {:.1?}: {failure}", outcome.time);
        let lines: Vec<_> = outcome.output.lines().collect();
        for line in &lines[lines.len().saturating_sub(OUTPUT_LINES)..] {
            observed += &format!("\n| {line}");
        }

        let remedy = allow_advice.unwrap_or_else(|| advice_on_a_failure(repo, part));
        return Diagnosis::new(name_of(part), observed).fail_if(true, remedy);
    }

    let unmatched = outcome.unmatched_patterns.join(", ");
    let was_not_cached = part == TrialPart::Setup
        && !repo.setup_cache.is_empty()
        && outcome.cache == Some(CacheUse::None);
    Diagnosis::new(name_of(part), describe_success(repo, part, outcome))
        .warn_if(
            !unmatched.is_empty(),
            format!("No file matches {unmatched} in `setup_cache`. Name your lock files there."),
        )
        .warn_if(
            was_not_cached,
            "What `setup` left could not be cached. Raise `disk`.",
        )
        .warn_if(
            outcome.cache == Some(CacheUse::Abandoned),
            "It failed on its cache, and then ran without it. Make `setup` safe to run twice.",
        )
        .warn_if(allow_advice.is_some(), allow_advice.unwrap_or_default())
}

fn describe_success(repo: &Repo, part: TrialPart, outcome: &PartOutcome) -> String {
    let time = outcome.time;
    let mut observed = match part {
        TrialPart::Checkout => format!("fetched and checked out the base in {time:.1?}"),
        TrialPart::Services => {
            let services = repo.confinement.services().iter();
            let names: Vec<_> = services.map(|it| it.name.to_string()).collect();
            format!("ready in {time:.1?}: {}", names.join(", "))
        }
        TrialPart::Setup | TrialPart::WarmSetup | TrialPart::Verify => {
            format!("passed in {time:.1?}")
        }
    };

    if let Some(CacheUse::Filled(bytes)) = outcome.cache {
        observed += &format!(", and left {} to cache", ByteSize(bytes));
    }
    for obstacle in &outcome.obstacles {
        observed += &format!(". {}", obstacle.sentence(key_for(part)));
    }
    observed
}

fn advice_on_a_failure(repo: &Repo, part: TrialPart) -> String {
    let advice = match part {
        TrialPart::Checkout => "Fix what that message names, and run this again.",
        TrialPart::Services => "Correct that [[repo.service]]. See docs/services.md.",
        TrialPart::Setup | TrialPart::WarmSetup => "Correct `setup` or the image.",
        TrialPart::Verify => "Correct `verify` or the image, or mend the base branch.",
    };
    let Some(confinement) = confinement_of(repo, part) else {
        return advice.into();
    };

    let mut sentences = vec![advice];
    let network = confinement.sandbox().map(|sandbox| sandbox.reach.network);
    if network == Some(Network::None) {
        sentences.push(match part {
            TrialPart::Verify => "It has no network, so `setup` must fetch all that it needs.",
            _ => {
                r#"It has no network. To give it one, add a line such as setup_allow = ["@pypi"]."#
            }
        });
    }
    if confinement.services().len() < repo.confinement.services().len() {
        sentences.push("It has a service only with `in_setup`. Migrations belong in `verify`.");
    }
    sentences.join(" ")
}

/// Returns the advice with the line of the config that would have let the step through.
fn advice_on_denials(repo: &Repo, part: TrialPart, obstacles: &[Obstacle]) -> Option<String> {
    let rules = confinement_of(repo, part)?.allowlist()?;
    let line = allow_line(key_for(part), rules, obstacles)?;
    let section = match part {
        TrialPart::Verify => "[repo.sandbox]",
        _ => "[[repo]]",
    };
    Some(format!(
        "If you trust those hosts, write this under {section}: {line}"
    ))
}

fn confinement_of(repo: &Repo, part: TrialPart) -> Option<&Confinement> {
    let command = match part {
        TrialPart::Setup | TrialPart::WarmSetup => &repo.setup,
        TrialPart::Verify => &repo.verify,
        TrialPart::Checkout | TrialPart::Services => return None,
    };
    command.as_ref().map(|command| &command.confinement)
}

fn key_for(part: TrialPart) -> &'static str {
    match part {
        TrialPart::Verify => "allow",
        _ => "setup_allow",
    }
}

/// Returns `key` with its `rules` and an entry for each denial, or `None` if nothing was denied.
fn allow_line(key: &str, rules: &[Rule], obstacles: &[Obstacle]) -> Option<String> {
    let added: Vec<_> = obstacles.iter().filter_map(entry_for).collect();
    if added.is_empty() {
        return None;
    }

    // The config has turned each named set into its hosts.
    let written: Vec<_> = rules.iter().cloned().map(String::from).collect();
    let is_written = |host: &&str| written.iter().any(|entry| entry == host);
    let as_written = written.iter().map(|entry| match set_of(entry) {
        Some((name, hosts)) if hosts.iter().all(is_written) => name.into(),
        Some(_) | None => entry.clone(),
    });

    let mut entries = Vec::new();
    for entry in as_written.chain(added) {
        let entry = toml::Value::from(entry);
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }
    Some(format!("{key} = {}", toml::Value::from(entries)))
}

/// A registry sends its clients on to other hosts, so a denied host stands for its whole set.
fn entry_for(obstacle: &Obstacle) -> Option<String> {
    let shortest = |destination: &Destination| match destination.port {
        80 | 443 => destination.host.to_string(),
        _ => destination.to_string(),
    };
    match obstacle {
        Obstacle::NotAllowed(destination) => {
            let entry = shortest(destination);
            Some(set_of(&entry).map_or(entry, |(name, _)| name.into()))
        }
        Obstacle::NotPublic(destination) => Some(format!("internal:{}", shortest(destination))),
        Obstacle::HostProxy(_) => None,
    }
}

fn set_of(host: &str) -> Option<(&'static str, &'static [&'static str])> {
    SETS.into_iter().find(|(_, hosts)| hosts.contains(&host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_keeps_what_was_allowed_and_names_sets() {
        let rules = ["pypi.org", "files.pythonhosted.org", "crates.io"];
        let rules = rules.map(|rule| rule.parse().unwrap());
        let destination = |host: &str, port| Destination {
            host: url::Host::parse(host).unwrap(),
            port,
        };
        let obstacles = [
            Obstacle::NotAllowed(destination("registry.npmjs.org", 443)),
            Obstacle::NotAllowed(destination("example.com", 8443)),
            Obstacle::NotPublic(destination("mirror.example", 80)),
        ];

        assert_eq!(
            allow_line("allow", &rules, &obstacles).unwrap(),
            r#"allow = ["@pypi", "crates.io", "@npm", "example.com:8443", "internal:mirror.example"]"#
        );
        assert_eq!(allow_line("allow", &rules, &[]), None);
    }
}
