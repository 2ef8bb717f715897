use anyhow::Result;
use cordon_console::describe;
use cordon_proto::{Client, v1::WhyRequest};
use serde_json::{Value, json};

use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// An issue or a pull request, such as acme/app#7, or its URL
    #[arg(value_name = "REPO#N", value_parser = item)]
    item: WhyRequest,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Args { item, format }: Args, mut client: Client) -> Result<()> {
    let answer = client.why(item.clone()).await?.into_inner();
    if format.json {
        let jobs: Value = answer.jobs.iter().map(crate::json::job).collect();
        return output::json(
            &json!({ "repo": item.repo, "number": item.number, "why_not": answer.why_not, "jobs": jobs }),
        );
    }
    output::lines(&describe::answer(&format!("{}#{}", item.repo, item.number), &answer))
}

fn item(text: &str) -> Result<WhyRequest, &'static str> {
    let parts = match text.split(['/', '#']).collect::<Vec<_>>()[..] {
        [_, "", _, owner, name, "issues" | "pull", number, ..] => Some((format!("{owner}/{name}"), number)),
        _ => text.rsplit_once('#').map(|(repo, number)| (repo.into(), number)),
    };
    let request = |(repo, number): (String, &str)| Some(WhyRequest { repo, number: number.parse().ok()? });
    parts.and_then(request).ok_or("write it like acme/app#7")
}
