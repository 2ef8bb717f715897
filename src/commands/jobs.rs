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

/// Where the output is no terminal.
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
    let (states, search) = (
        args.state.into_iter().map(Into::into).collect(),
        args.search.unwrap_or_default(),
    );
    let request = ListJobsRequest {
        limit: args.limit,
        states,
        search,
        brief: !args.format.json,
        ..Default::default()
    };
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
        let title = visible(&job.title);
        [
            job.id.to_string(),
            job.standing(),
            job.gist(),
            job.source(),
            age(job.created_at, Timestamp::now()),
            title,
        ]
    }));
    let widths: [usize; 5] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].len() + 2)
            .max()
            .unwrap_or(0)
    });
    let room = output::columns().map_or(TITLE_COLUMNS, |columns| {
        columns.saturating_sub(widths.iter().sum())
    });
    rows.iter().try_for_each(|row| {
        let line = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad(cell, width))
            .collect::<String>()
            + &fit(&row[5], room.max(1));
        output::line(fit(&line, output::columns().unwrap_or(usize::MAX)))
    })
}

fn state(name: &str) -> Result<State, String> {
    let all: Vec<_> = (1..)
        .map_while(|number| State::try_from(number).ok())
        .collect();
    all.iter()
        .copied()
        .find(|state| state.name() == name.to_lowercase().replace('-', "_"))
        .ok_or_else(|| {
            format!(
                "use {}",
                all.iter()
                    .map(|state| state.name())
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        })
}
