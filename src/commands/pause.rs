//! `cordon pause` and `cordon resume` hold and release the queue.

use anyhow::Result;
use cordon_proto::{
    Client,
    v1::{DaemonStatus, SetPausedRequest},
};

use crate::{
    json,
    names::repo_argument,
    output::{self, Format},
};

/// Stop starting new runs. Runs that have already started go on
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cordon pause\n  cordon pause acme/app")]
pub struct PauseArgs {
    /// The repository to pause [default: the whole queue]
    repo: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// Let runs start again after `cordon pause` or `cordon stop-all`
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cordon resume\n  cordon resume acme/app")]
pub struct ResumeArgs {
    /// The repository to resume. Leave this out to undo `cordon stop-all` [default: the whole
    /// queue]
    repo: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// Pauses one repository or the whole queue, and lists everything that is now paused.
pub async fn pause(args: PauseArgs, client: Client) -> Result<()> {
    let status = set_paused(client, args.repo, true).await?;

    if args.format.json {
        return output::json(&json::status(&status));
    }
    match list_paused(&status) {
        Some(paused) => output::line(format!("Paused: {paused}. Runs that have started go on.")),
        None => output::line("Nothing is paused."),
    }
}

/// Resumes one repository or the whole queue, and lists everything that is still paused.
pub async fn resume(args: ResumeArgs, client: Client) -> Result<()> {
    let status = set_paused(client, args.repo, false).await?;

    if args.format.json {
        return output::json(&json::status(&status));
    }
    match list_paused(&status) {
        Some(paused) => output::line(format!("Still paused: {paused}.")),
        None => output::line("Nothing is paused."),
    }
}

async fn set_paused(
    mut client: Client,
    repo: Option<String>,
    paused: bool,
) -> Result<DaemonStatus> {
    let request = SetPausedRequest {
        paused,
        repo: repo.map(repo_argument).transpose()?,
    };
    Ok(client.set_paused(request).await?.into_inner())
}

/// Returns what is paused, joined with commas, or `None` if nothing is.
fn list_paused(status: &DaemonStatus) -> Option<String> {
    let mut paused: Vec<_> = status
        .repos
        .iter()
        .filter(|repo| repo.paused)
        .map(|repo| repo.name.as_str())
        .collect();
    if status.paused || status.stopped {
        paused.push("the whole queue");
    }

    if paused.is_empty() {
        return None;
    }
    Some(paused.join(", "))
}
