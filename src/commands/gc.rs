use anyhow::Result;
use bytesize::ByteSize;
use cordon_proto::{
    Client,
    v1::{GcRequest, GcResponse},
};
use serde_json::{Value, json};

use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Args { dry_run, format }: Args, mut client: Client) -> Result<()> {
    let GcResponse {
        items,
        count,
        bytes,
    } = client.gc(GcRequest { dry_run }).await?.into_inner();
    if format.json {
        let items: Value = items
            .iter()
            .map(|item| json!({ "what": item.what, "bytes": item.bytes }))
            .collect();
        return output::json(
            &json!({ "dry_run": dry_run, "items": items, "count": count, "bytes": bytes }),
        );
    }
    if count == 0 {
        return output::line("Nothing is older than `retention` and of no more use.");
    }
    items.iter().try_for_each(|item| {
        output::line(format!(
            "{:>10}  {}",
            ByteSize(item.bytes).to_string(),
            item.what
        ))
    })?;
    output::line(format!(
        "{} {}.",
        if dry_run {
            "That would free"
        } else {
            "That freed"
        },
        ByteSize(bytes)
    ))
}
