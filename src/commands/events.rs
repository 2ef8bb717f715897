//! `cordon events` follows the audit log.

use anyhow::{Context, Result, bail};
use cordon_proto::{
    Client,
    v1::{Entry, Job, WatchRequest},
};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    json,
    output::{self, Format},
};

/// Print each event as it happens, such as a job that starts or ends
///
/// With --json, each line has the event, its cursor and its job. The job is shown as it is when the
/// line is printed, which may be later than the event.
#[derive(clap::Args)]
#[command(after_help = "Example:
  cordon events --json | jq -c 'select(.entry.state == \"done\")'")]
pub struct Args {
    /// Start after the event with this cursor. Use 0 to start at the first event [default: start
    /// now]
    #[arg(long, value_name = "CURSOR")]
    after: Option<u64>,
    #[command(flatten)]
    format: Format,
}

/// Prints events until the daemon stops, and then fails with the cursor from which to go on.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let mut cursor = match args.after {
        Some(cursor) => cursor,
        None => cordon_proto::cursor(&mut client).await?,
    };
    let mut changes = client.watch(WatchRequest { cursor }).await?.into_inner();

    while let Ok(Some(change)) = changes.message().await {
        let entry = change.entry.context("the daemon sent no entry")?;
        cursor = entry.cursor;

        if args.format.json {
            print_json(&entry, change.job.as_ref())?;
        } else {
            print_text(&entry, change.job.as_ref())?;
        }
    }
    bail!(
        "the daemon has stopped\n\
         Once it is running again, pass --after {cursor} so that you miss no event."
    )
}

fn print_json(entry: &Entry, job: Option<&Job>) -> Result<()> {
    output::json_line(&json!({
        "cursor": entry.cursor,
        "event": entry.event,
        "entry": json::audit_entry(entry),
        "job": job.map(json::job),
    }))
}

fn print_text(entry: &Entry, job: Option<&Job>) -> Result<()> {
    let time = Timestamp::from_millisecond(entry.at)?.strftime("%F %T UTC");

    let mut text = format!("{time}  ");
    if let Some(job) = job {
        text += &format!("job {} ({}) ", job.id, job.source());
    }
    text += &entry.event.replace('_', " ");
    if let Some(state) = json::audit_entry(entry)["state"].as_str() {
        text += &format!(": {state}");
    }
    output::line(text)
}
