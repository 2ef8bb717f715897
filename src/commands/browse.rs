use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use anyhow::Result;
use cordon_console::{describe, text::decoded};
use cordon_proto::{
    Client,
    v1::{BrowseRequest, Node},
};
use serde_json::{Value, json};

use super::{OneJob, diff};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// A directory to list or a file to print [default: the top directory]
    path: Option<OsString>,
}

/// With `--json`, a file is described and not printed.
pub async fn run(Args { which, path }: Args, mut client: Client) -> Result<()> {
    let id = which.job.id(&mut client).await?;
    let mut request = BrowseRequest {
        job: id,
        path: path.unwrap_or_default().into_vec(),
        offset: 0,
    };
    let mut nodes = Vec::new();
    loop {
        let found = client.browse(request.clone()).await?.into_inner();
        let node = found.node.unwrap_or_default();
        match node.kind.as_str() {
            "directory" => nodes.extend(found.entries),
            "file" | "executable" if !which.format.json => diff::print(&found.content)?,
            _ => break nodes.push(node),
        }
        let Some(next) = found.next else { break };
        request.offset = next;
    }
    if which.format.json {
        let node = |node: &Node| json!({ "name": decoded(&node.name), "kind": node.kind, "size": node.size, "target": decoded(&node.target) });
        return output::json(&nodes.iter().map(node).collect::<Value>());
    }
    nodes
        .iter()
        .try_for_each(|node| output::line(describe::entry(node)))
}
