use anyhow::{Context, Result};
use cordon_proto::{Client, v1::WatchRequest};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// Start after the event with this cursor [default: now]
    #[arg(long, value_name = "CURSOR")]
    after: Option<u64>,
    #[command(flatten)]
    format: Format,
}

/// The job is as it is when the event is read, which may be later than the event.
pub async fn run(Args { after, format }: Args, mut client: Client) -> Result<()> {
    let mut cursor = match after {
        Some(cursor) => cursor,
        None => cordon_proto::cursor(&mut client).await?,
    };
    let mut changes = client.watch(WatchRequest { cursor }).await?.into_inner();
    loop {
        let change = changes.message().await.ok().flatten();
        let change = change.with_context(|| {
            format!("the daemon has stopped\nGo on with --after {cursor}, to miss nothing.")
        })?;
        let entry = change.entry.context("the daemon sent no entry")?;
        cursor = entry.cursor;
        let said: Value = serde_json::from_str(&entry.json).unwrap_or_default();
        if format.json {
            output::json_line(
                &json!({ "cursor": cursor, "event": entry.event, "entry": said, "job": change.job.as_ref().map(crate::json::job) }),
            )?;
            continue;
        }
        let job = change
            .job
            .map(|job| format!("job {} ({}) ", job.id, job.source()))
            .unwrap_or_default();
        let state = said["state"]
            .as_str()
            .map(|state| format!(": {state}"))
            .unwrap_or_default();
        output::line(format!(
            "{}  {job}{}{state}",
            Timestamp::from_millisecond(entry.at)?.strftime("%F %T UTC"),
            entry.event.replace('_', " ")
        ))?;
    }
}
