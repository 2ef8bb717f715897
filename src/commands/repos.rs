use anyhow::Result;
use cordon_console::describe;
use cordon_proto::{Client, v1::GetStatusRequest};

use super::status;
use crate::{
    json,
    output::{self, Format},
};

pub async fn run(format: Format, mut client: Client) -> Result<()> {
    let status = client.get_status(GetStatusRequest {}).await?.into_inner();
    if format.json {
        return output::json(&json::status(&status)["repos"]);
    }
    status.repos.iter().try_for_each(|repo| {
        output::line(status::headline(repo))?;
        output::lines(&describe::repo(repo))?;
        output::line("")
    })
}
