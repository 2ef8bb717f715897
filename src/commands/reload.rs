use anyhow::Result;
use cordon_proto::{Client, v1::ReloadRequest};

use super::status;
use crate::output::Format;

pub async fn run(format: Format, mut client: Client) -> Result<()> {
    status::print(format, client.reload(ReloadRequest {}).await?.get_ref())
}
