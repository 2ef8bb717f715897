use anyhow::Result;
use cordon_proto::{Client, v1::EditRequest};

use super::OneJob;
use crate::output;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("text").required(true).multiple(true)))]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// The digest of the plan that you read, from `cordon show`
    #[arg(long, value_name = "DIGEST")]
    plan: String,
    /// The commit message
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    message: Option<String>,
    /// The pull request's title
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    title: Option<String>,
    /// The pull request's whole text
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    body: Option<String>,
}

pub async fn run(
    Args {
        which,
        plan,
        message,
        title,
        body,
    }: Args,
    mut client: Client,
) -> Result<()> {
    let id = which.job.id(&mut client).await?;
    let job = client
        .edit(EditRequest {
            job: id,
            plan,
            commit_message: message,
            title,
            body,
        })
        .await?
        .into_inner();
    if which.format.json {
        return which.format.job(&job);
    }
    output::line(format!(
        "Job {} has a new plan: {}",
        job.id,
        job.plan.unwrap_or_default().digest
    ))
}
