use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use cordon_console::text::visible;
use cordon_proto::{Client, v1::ReadDiffRequest};
use serde_json::json;

use super::{OneJob, load};
use crate::output;

pub async fn run(args: OneJob, mut client: Client) -> Result<()> {
    let (job, _) = load(&mut client, args.job).await?;
    let missing = || {
        format!(
            "job {} has no plan, so no diff: it is {}\n`cordon show {0}` says more.",
            job.id,
            job.standing()
        )
    };
    let plan = job.plan.as_ref().with_context(missing)?.digest.clone();
    let mut chunks =
        client.read_diff(ReadDiffRequest { plan: plan.clone(), file: None, offset: 0 }).await?.into_inner();
    let mut patch = Vec::new();
    while let Some(chunk) = chunks.message().await? {
        patch.extend(chunk.data);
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
    let lines: Vec<_> = String::from_utf8_lossy(patch).split('\n').map(visible).collect();
    output::bytes(lines.join("\n").as_bytes())
}
