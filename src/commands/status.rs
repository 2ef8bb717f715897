use anyhow::Result;
use cordon_console::describe::{age, spend};
use cordon_proto::{
    Client,
    v1::{DaemonStatus, GetStatusRequest, RepoStatus},
};
use jiff::Timestamp;

use crate::{
    json,
    output::{self, Format},
};

const MAX_SKIPPED: usize = 10;

pub async fn run(format: Format, mut client: Client) -> Result<()> {
    print(
        format,
        client.get_status(GetStatusRequest {}).await?.get_ref(),
    )
}

pub fn print(format: Format, status: &DaemonStatus) -> Result<()> {
    if format.json {
        return output::json(&json::status(status));
    }
    let DaemonStatus {
        version,
        workers,
        running,
        queued,
        need_person,
        ..
    } = status;
    let state = if status.stopped {
        "STOPPED until `cordon resume`"
    } else if status.paused {
        "paused"
    } else {
        "running"
    };
    output::line(format!(
        "Cordon {version} is {state}: {running} of {workers} slots in use, {queued} queued, {need_person} for you."
    ))?;
    if let Some(today) = &status.spend_today {
        output::line(format!(
            "Today: {}. The cap is {} tokens.",
            spend(today),
            status.max_tokens_per_day()
        ))?;
    }
    status
        .troubles
        .iter()
        .try_for_each(|trouble| output::line(format!("! {trouble}")))?;
    for repo in &status.repos {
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
    }
    Ok(())
}

pub fn headline(repo: &RepoStatus) -> String {
    let mut facts = vec![repo.forge.clone()];
    facts.extend((repo.executor == "host").then(|| "UNCONFINED: workers run on the host".into()));
    facts.extend(repo.paused.then(|| "paused".into()));
    facts.extend(
        repo.cloning
            .as_ref()
            .map(|now| format!("cloning: {} {}%", now.phase, now.percent)),
    );
    facts.push(repo.polled_at.map_or("being checked".into(), |at| {
        format!("checked {} ago", age(at, Timestamp::now()))
    }));
    facts.extend(
        repo.rate_limit_remaining
            .map(|left| format!("{left} requests left")),
    );
    format!("{} ({})", repo.name, facts.join(", "))
}
