use anyhow::Result;
use cordon_console::{
    describe::age,
    text::{fit, pad, visible},
};
use cordon_proto::{
    Client,
    v1::{ListJobsRequest, State},
};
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
    /// Only jobs in these states, such as failed,killed
    #[arg(long, value_delimiter = ',', value_parser = state)]
    state: Vec<State>,
    /// Only jobs with this in their id, repository, number, kind or title
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let narrowed = !args.state.is_empty() || args.search.is_some();
    let (states, search) =
        (args.state.into_iter().map(Into::into).collect(), args.search.unwrap_or_default());
    let request =
        ListJobsRequest { limit: args.limit, states, search, brief: !args.format.json, ..Default::default() };
    let (jobs, _) = cordon_proto::list_jobs(&mut client, request).await?;
    if args.format.json {
        return output::json(&jobs.iter().map(json::job).collect());
    }
    if jobs.is_empty() {
        return output::line(if narrowed {
            "No job matches."
        } else {
            "No jobs yet. Label an issue, or use `cordon submit`."
        });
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

fn state(name: &str) -> Result<State, String> {
    let all: Vec<_> = (1..).map_while(|number| State::try_from(number).ok()).collect();
    all.iter()
        .copied()
        .find(|state| state.name() == name.to_lowercase().replace('-', "_"))
        .ok_or_else(|| format!("use {}", all.iter().map(|state| state.name()).collect::<Vec<_>>().join(", ")))
}
