//! `cordon metrics` prints the daemon's metrics.

use anyhow::Result;
use cordon_proto::{Client, v1::GetStatusRequest};

use crate::output;

/// Print the daemon's metrics in the text format of Prometheus
#[derive(clap::Args)]
pub struct Args {}

/// Prints the metrics once, as the daemon has formatted them.
pub async fn run(mut client: Client) -> Result<()> {
    let metrics = client.get_metrics(GetStatusRequest {}).await?.into_inner();
    metrics.text.lines().try_for_each(output::line)
}
