use anyhow::Result;
use cordon_console::describe;
use cordon_proto::{Client, v1::WhyRequest};
use serde_json::{Value, json};

use crate::{
    names::Item,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Args {
    /// An issue or a pull request, such as acme/app#7, or its URL
    #[arg(value_name = "REPO#N")]
    item: Item,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Args { item, format }: Args, mut client: Client) -> Result<()> {
    let answer = client
        .why(WhyRequest {
            repo: item.repo.clone(),
            number: item.number,
        })
        .await?
        .into_inner();
    if format.json {
        let jobs: Value = answer.jobs.iter().map(crate::json::job).collect();
        return output::json(
            &json!({ "repo": item.repo, "number": item.number, "why_not": answer.why_not, "jobs": jobs }),
        );
    }
    output::lines(&describe::answer(&item.to_string(), &answer))
}
