use anyhow::Result;
use cordon_proto::{Client, v1::GetStatusRequest};

use crate::output;

pub async fn run(mut client: Client) -> Result<()> {
    client
        .get_metrics(GetStatusRequest {})
        .await?
        .get_ref()
        .text
        .lines()
        .try_for_each(output::line)
}
