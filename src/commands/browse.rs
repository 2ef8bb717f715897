//! `cordon browse` reads a workspace that is in quarantine.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use anyhow::Result;
use cordon_console::{describe, text::decoded};
use cordon_proto::{
    Client, NodeKind,
    v1::{BrowseRequest, Node},
};
use serde_json::{Value, json};

use crate::{arguments::OneJob, json, output};

/// List or print the files in a workspace that Cordon has kept in quarantine
///
/// When a run breaks a rule, such as by changing a protected path, Cordon keeps the workspace for
/// you to look at. This command follows no symbolic link. With --json, it describes a file instead
/// of printing it.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cordon browse 12\n  cordon browse 12 src/main.rs")]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// A directory to list or a file to print, relative to the workspace [default: the workspace
    /// itself]
    path: Option<OsString>,
}

/// Lists a directory, prints a file, or describes anything else. The daemon answers in pages.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let format = args.which.format;
    let mut request = BrowseRequest {
        job: args.which.job.id(&mut client).await?,
        path: args.path.unwrap_or_default().into_vec(),
        offset: 0,
    };

    let mut listing = Vec::new();
    loop {
        let page = client.browse(request.clone()).await?.into_inner();
        let node = page.node.unwrap_or_default();
        match node.node_kind() {
            NodeKind::Directory => listing.extend(page.entries),
            NodeKind::File | NodeKind::Executable if !format.json => {
                output::content(&page.content)?;
            }
            _ => {
                listing.push(node);
                break;
            }
        }

        match page.next {
            Some(next) => request.offset = next,
            None => break,
        }
    }

    if format.json {
        return output::json(&json::array(&listing, node_json));
    }
    for node in &listing {
        output::line(describe::entry(node))?;
    }
    Ok(())
}

fn node_json(node: &Node) -> Value {
    json!({
        "name": decoded(&node.name),
        "kind": node.kind,
        "size": node.size,
        "target": decoded(&node.target),
    })
}
