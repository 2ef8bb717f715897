//! `cordon gc` has the daemon clear old files now.

use anyhow::Result;
use bytesize::ByteSize;
use cordon_proto::{Client, v1::GcRequest};
use serde_json::json;

use crate::{
    json,
    output::{self, Format},
};

/// Free disk space by deleting old logs, plans and mirrors of repositories
///
/// This deletes what has been unused for longer than `retention` in the config. The daemon also
/// does this by itself every hour. The audit log, and jobs that await a decision, are never
/// touched.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon gc --dry-run")]
pub struct Args {
    /// List what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

/// Has the daemon clear what is past its retention, and lists the largest items.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let dry_run = args.dry_run;
    let cleared = client.gc(GcRequest { dry_run }).await?.into_inner();

    if args.format.json {
        let items = json::array(
            &cleared.items,
            |item| json!({ "what": item.what, "bytes": item.bytes }),
        );
        return output::json(&json!({
            "dry_run": dry_run,
            "items": items,
            "count": cleared.count,
            "bytes": cleared.bytes,
        }));
    }
    if cleared.count == 0 {
        return output::line("Nothing is older than `retention` and of no more use.");
    }

    for item in &cleared.items {
        let size = ByteSize(item.bytes).to_string();
        output::line(format!("{size:>10}  {}", item.what))?;
    }
    let freed = if dry_run { "would free" } else { "freed" };
    output::line(format!("That {freed} {}.", ByteSize(cleared.bytes)))
}
