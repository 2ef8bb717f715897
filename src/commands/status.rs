//! `cordon status` summarises the queue and each repository.

use anyhow::Result;
use cordon_console::describe::{age, dollars, spend};
use cordon_proto::{
    Client,
    v1::{DaemonStatus, GetStatusRequest, RepoStatus},
};
use jiff::Timestamp;

use crate::{
    json,
    output::{self, Format},
};

/// How many of a repository's skipped requests the text lists. The JSON has them all.
const MAX_SKIPPED: usize = 10;

/// Show how many jobs are running, queued or waiting for you, and any problems
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

/// Prints the daemon's status. A trouble in the status does not make the command fail.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let status = client.get_status(GetStatusRequest {}).await?.into_inner();
    print(args.format, &status)
}

/// Prints a status: the queue, today's spend, the daemon's troubles, and then each repository.
pub fn print(format: Format, status: &DaemonStatus) -> Result<()> {
    if format.json {
        return output::json(&json::status(status));
    }

    let state = if status.stopped {
        "STOPPED until `cordon resume`"
    } else if status.paused {
        "paused"
    } else {
        "running"
    };
    output::line(format!(
        "Cordon {} is {state}: {} of {} slots in use, {} queued, {} for you.",
        status.version, status.running, status.workers, status.queued, status.need_person
    ))?;

    if let Some(today) = &status.spend_today {
        let in_dollars = status.max_microdollars_per_day;
        let in_dollars = in_dollars.map_or(String::new(), |cap| format!(", or {}", dollars(cap)));
        output::line(format!(
            "Today: {}. The cap is {} tokens{in_dollars}.",
            spend(today),
            status.max_tokens_per_day()
        ))?;
    }
    for trouble in &status.troubles {
        output::line(format!("! {trouble}"))?;
    }
    status.repos.iter().try_for_each(print_repo)
}

fn print_repo(repo: &RepoStatus) -> Result<()> {
    output::line(format!("  {}", headline(repo)))?;
    for trouble in &repo.troubles {
        output::line(format!("    ! {trouble}"))?;
    }

    let older = repo.skipped.len().saturating_sub(MAX_SKIPPED);
    for skipped in &repo.skipped[older..] {
        output::line(format!(
            "    #{} not taken: {}",
            skipped.number, skipped.why
        ))?;
    }
    if older > 0 {
        output::line(format!("    --json lists {older} older ones too."))?;
    }
    Ok(())
}

/// Returns one line about a repository, such as `acme/app (github, paused, checked 5s ago)`.
pub fn headline(repo: &RepoStatus) -> String {
    let mut facts = vec![repo.forge.clone()];

    if repo.executor == "host" {
        facts.push("UNCONFINED: workers run on the host".into());
    }
    if repo.paused {
        facts.push("paused".into());
    }
    if let Some(clone) = &repo.cloning {
        facts.push(format!("cloning: {} {}%", clone.phase, clone.percent));
    }
    match repo.polled_at {
        Some(at) => facts.push(format!("checked {} ago", age(at, Timestamp::now()))),
        None => facts.push("being checked".into()),
    }
    if let Some(left) = repo.rate_limit_remaining {
        facts.push(format!("{left} requests left"));
    }

    format!("{} ({})", repo.name, facts.join(", "))
}
