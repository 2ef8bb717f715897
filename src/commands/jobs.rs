//! `cordon jobs` lists jobs as a table.

use anyhow::Result;
use cordon_console::{
    describe::age,
    text::{fit, pad, visible},
};
use cordon_proto::{
    Client,
    v1::{Job, ListJobsRequest, State},
};
use jiff::Timestamp;

use crate::{
    json,
    output::{self, Format},
};

const HEADINGS: [&str; 6] = ["JOB", "STATE", "KIND", "FROM", "AGE", "TITLE"];
/// The index of the title, which is the last column and takes the width that is left.
const TITLE: usize = HEADINGS.len() - 1;
/// The width of a title where the output is not a terminal.
const PIPED_TITLE_WIDTH: usize = 60;
const GAP: usize = 2;

type Row = [String; HEADINGS.len()];

/// List the jobs, newest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cordon jobs --state awaiting_approval,needs_attention
  cordon jobs --search acme/app --json")]
pub struct Args {
    /// List at most this many jobs
    #[arg(
        long,
        default_value_t = 200,
        value_name = "N",
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    limit: u32,
    /// List only the jobs in these states, such as failed,killed
    #[arg(long, value_delimiter = ',', value_parser = parse_state)]
    state: Vec<State>,
    /// List only the jobs that have this text in their id, repository, number, kind or title
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// Prints the jobs that match. Only the JSON has the actions of each plan.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let is_filtered = !args.state.is_empty() || args.search.is_some();
    let request = ListJobsRequest {
        limit: args.limit,
        states: args.state.into_iter().map(Into::into).collect(),
        search: args.search.unwrap_or_default(),
        brief: !args.format.json,
        ..Default::default()
    };
    let (jobs, _) = cordon_proto::list_jobs(&mut client, request).await?;

    if args.format.json {
        output::json(&json::array(&jobs, json::job))
    } else if !jobs.is_empty() {
        print_table(&jobs)
    } else if is_filtered {
        output::line("No job matches.")
    } else {
        output::line("No jobs yet. Label an issue, or use `cordon submit`.")
    }
}

fn print_table(jobs: &[Job]) -> Result<()> {
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(jobs.iter().map(row));

    let widths: [usize; TITLE] = std::array::from_fn(|column| {
        let widest = rows.iter().map(|row| row[column].len()).max();
        widest.unwrap_or(0) + GAP
    });
    let terminal_width = output::columns();
    let title_width = match terminal_width {
        Some(width) => width.saturating_sub(widths.iter().sum()).max(1),
        None => PIPED_TITLE_WIDTH,
    };

    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += &pad(cell, width);
        }
        line += &fit(&row[TITLE], title_width);
        output::line(fit(&line, terminal_width.unwrap_or(usize::MAX)))?;
    }
    Ok(())
}

fn row(job: &Job) -> Row {
    [
        job.id.to_string(),
        job.standing(),
        job.gist(),
        job.source(),
        age(job.created_at, Timestamp::now()),
        visible(&job.title),
    ]
}

/// Reads a state's name, in any letter case, and with hyphens or underscores.
fn parse_state(name: &str) -> Result<State, String> {
    let wanted = name.to_lowercase().replace('-', "_");
    if let Some(state) = all_states().find(|state| state.name() == wanted) {
        return Ok(state);
    }

    let names: Vec<_> = all_states().map(State::name).collect();
    Err(format!("use one of these states: {}", names.join(", ")))
}

/// Returns every state but number 0, which stands for no state.
fn all_states() -> impl Iterator<Item = State> {
    (1..).map_while(|number| State::try_from(number).ok())
}
