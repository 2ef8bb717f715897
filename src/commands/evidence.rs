use anyhow::Result;
use cordon_proto::{Client, v1::ReadLogRequest};
use serde_json::Value;

use super::OneJob;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// An earlier run [default: the latest]
    #[arg(long, value_name = "N")]
    run: Option<u32>,
}

pub async fn run(Args { which, run }: Args, mut client: Client) -> Result<()> {
    let request = ReadLogRequest { job: which.job, run, evidence: true, ..Default::default() };
    let mut chunks = client.read_log(request).await?.into_inner();
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.message().await? {
        bytes.extend(chunk.data);
    }
    // The last line of a running job's evidence may be half written.
    let entries: Vec<Value> =
        bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
    if which.format.json {
        return output::json(&entries.into());
    }
    if entries.is_empty() {
        return output::line("The gateway saw nothing of this run.");
    }
    entries.iter().try_for_each(|entry| {
        let time = entry["at"].as_str().and_then(|at| at.get(11..19)).unwrap_or_default();
        output::line(format!("{time}  {}", describe(entry)))
    })
}

fn describe(entry: &Value) -> String {
    let text = |field: &str| entry[field].as_str().unwrap_or_default();
    match text("type") {
        "context" => {
            let tools = entry["tools"].as_array().into_iter().flatten();
            let names: Vec<_> = tools
                .filter_map(|tool| {
                    [&tool["name"], &tool["function"]["name"], &tool["type"]]
                        .into_iter()
                        .find_map(Value::as_str)
                })
                .collect();
            format!(
                "context   a system prompt of {} bytes (see --json), and the tools [{}]",
                text("system").len(),
                names.join(", ")
            )
        }
        "tool_call" => format!("tool call {} {}", text("name"), text("arguments")),
        "usage" => {
            let guess = if entry["estimated"] == true { ", partly estimated" } else { "" };
            format!(
                "usage     {}: {} in, {} cached, {} out{guess}",
                text("model"),
                entry["input"],
                entry["cache_read"],
                entry["output"]
            )
        }
        "allowed" => format!("allowed   {}", text("destination")),
        "denied" => format!("denied    {}: {}", text("destination"), text("why")),
        "refused" => format!("refused   {}: {}", text("request"), text("why")),
        "route" => format!("route     {}: {}", text("request"), text("outcome")),
        "provider_error" => format!("error     {}", text("cause")),
        "full" => format!("full      no more entries of the type {} were kept", text("of")),
        _ => entry.to_string(),
    }
}
