use anyhow::Result;
use cordon_console::{
    describe::age,
    text::{fit, pad, visible},
};
use cordon_proto::Client;
use jiff::Timestamp;

use crate::{
    json,
    output::{self, Format},
};

const TITLE_COLUMNS: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    /// How many to list
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let (jobs, _) = cordon_proto::list_jobs(&mut client, args.limit).await?;
    if args.format.json {
        return output::json(&jobs.iter().map(json::job).collect());
    }
    if jobs.is_empty() {
        return output::line("No jobs yet. Label an issue, or use `cordon submit`.");
    }
    let mut rows = vec![["JOB", "STATE", "KIND", "FROM", "AGE", "TITLE"].map(String::from)];
    rows.extend(jobs.iter().map(|job| {
        let title = fit(&visible(&job.title), TITLE_COLUMNS);
        [
            job.id.to_string(),
            job.standing(),
            job.gist(),
            job.source(),
            age(job.created_at, Timestamp::now()),
            title,
        ]
    }));
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        output::line(row.iter().zip(widths).map(|(cell, width)| pad(cell, width + 2)).collect::<String>())
    })
}
