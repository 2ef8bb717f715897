use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use cordon_console::text::visible;
use cordon_proto::{Client, v1::ReadDiffRequest};
use serde_json::json;

use super::OneJob;
use crate::{
    calls::{gather, load},
    output,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// For a review in quarantine, print the reviewed change rather than what the reviewer changed
    #[arg(long)]
    reviewed: bool,
    /// Print what changed since the attempt before this one
    #[arg(long)]
    since_last: bool,
}

pub async fn run(
    Args {
        which: args,
        reviewed,
        since_last,
    }: Args,
    mut client: Client,
) -> Result<()> {
    let id = args.job.id(&mut client).await?;
    let (job, detail) = load(&mut client, id).await?;
    if let Some(mutations) = detail
        .mutations
        .filter(|_| detail.quarantine.is_some() && !reviewed)
    {
        let json = || output::json(&json!({ "plan": null, "patch": mutations.diff }));
        return if args.format.json {
            json()
        } else {
            print(mutations.diff.as_bytes())
        };
    }
    let missing = || {
        format!(
            "job {} has no plan, so no diff: it is {}\n`cordon show {0}` says more.",
            job.id,
            job.standing()
        )
    };
    let plan = job.plan.as_ref().with_context(missing)?.digest.clone();
    let patch = gather(
        client
            .read_diff(ReadDiffRequest {
                plan: plan.clone(),
                since_last,
                applicable: !io::stdout().is_terminal(),
                ..Default::default()
            })
            .await?
            .into_inner(),
    )
    .await?;
    if detail.adds_a_secret {
        writeln!(
            io::stderr(),
            "warning: the change adds a secret, which is overwritten with * here"
        )?;
    }
    if args.format.json {
        return output::json(&json!({ "plan": plan, "patch": String::from_utf8_lossy(&patch) }));
    }
    print(&patch)
}

/// A file or a pipe gets the exact bytes, so that `git apply` can take them.
pub fn print(patch: &[u8]) -> Result<()> {
    if !io::stdout().is_terminal() {
        return output::bytes(patch);
    }
    let lines: Vec<_> = String::from_utf8_lossy(patch)
        .split('\n')
        .map(visible)
        .collect();
    output::bytes(lines.join("\n").as_bytes())
}
