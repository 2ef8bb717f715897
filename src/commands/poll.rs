use anyhow::Result;
use cordon_proto::{Client, v1::PollRequest};

use super::status;
use crate::{output::Format, progress::with_clones};

/// A repository's trouble is shown, but is no failure: the others were polled all the same.
pub async fn run(format: Format, mut client: Client) -> Result<()> {
    status::print(
        format,
        with_clones(client.clone(), client.poll(PollRequest {}))
            .await?
            .get_ref(),
    )
}
