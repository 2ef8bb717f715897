//! `cordon repos` describes each repository, as the running daemon sees it.

use anyhow::Result;
use cordon_console::describe;
use cordon_proto::{Client, v1::GetStatusRequest};

use super::status;
use crate::{
    json,
    output::{self, Format},
};

/// Show each repository's settings and problems, and the requests that got no job
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

/// Prints each repository with the policy that the daemon has loaded.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let repos = client
        .get_status(GetStatusRequest {})
        .await?
        .into_inner()
        .repos;

    if args.format.json {
        return output::json(&json::array(&repos, json::repo));
    }
    for repo in &repos {
        output::line(status::headline(repo))?;
        output::lines(&describe::repo(repo))?;
        output::blank_line()?;
    }
    Ok(())
}
