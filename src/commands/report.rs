//! `cordon report` adds up outcomes and spend.

use anyhow::Result;
use cordon_console::text::{pad, visible};
use cordon_proto::{
    Client,
    v1::{ReportRequest, ReportRow},
};
use jiff::{Span, SpanRelativeTo, Timestamp, civil::Date, tz::TimeZone};

use crate::{
    json,
    output::{self, Format},
};

/// The headings of the columns that follow a row's name.
const HEADINGS: [&str; 8] = [
    "JOBS",
    "PUBLISHED",
    "MERGED",
    "CLOSED",
    "WAIT",
    "TOKENS",
    "COST",
    "PER MERGE",
];
/// Stands for a figure that does not apply.
const NOTHING: &str = "-";

/// Add up what became of the jobs, and what they cost
///
/// CLOSED counts the pull requests that were closed without a merge. WAIT is the mean time that a
/// job waited for a person's first decision. PER MERGE is a row's whole cost, divided by the number
/// of its merged pull requests.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cordon report --since 7d
  cordon report --since 2026-01-01 --by model --json")]
pub struct Args {
    /// Count only the jobs made within this time, such as 7d, or since this date in UTC
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Give each repository, model or kind of job a row
    #[arg(long, default_value = "repo", value_parser = ["repo", "model", "kind"])]
    by: String,
    #[command(flatten)]
    format: Format,
}

/// Prints a row for each group, the total, and what the figures leave out.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = ReportRequest {
        since: args.since.map(Timestamp::as_millisecond),
        by: Some(args.by.clone()),
    };
    let report = client.report(request).await?.into_inner();
    if args.format.json {
        return output::json(&json::report(&report));
    }

    let total = report.total.unwrap_or_default();
    if total.jobs == 0 {
        return output::line(match args.since {
            Some(_) => "No job was made in that time.",
            None => "No jobs yet. Label an issue, or use `cordon submit`.",
        });
    }

    let mut table = vec![(args.by.to_uppercase(), HEADINGS.map(String::from))];
    for row in report.rows.iter().chain([&total]) {
        table.push((visible(&row.name), cells(row)));
    }
    print_table(&table)?;
    print_notes(&total)
}

fn print_table(table: &[(String, [String; HEADINGS.len()])]) -> Result<()> {
    let name_width = table.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(|column| {
        let widest = table.iter().map(|(_, cells)| cells[column].len()).max();
        widest.unwrap_or(0)
    });

    for (name, cells) in table {
        let mut line = pad(name, name_width);
        for (cell, width) in cells.iter().zip(widths) {
            line += &format!("  {cell:>width$}");
        }
        output::line(line)?;
    }
    Ok(())
}

fn print_notes(total: &ReportRow) -> Result<()> {
    if total.cost_is_partial {
        output::line(match total.microdollars {
            Some(_) => "Some runs had no `prices`, so a cost is unknown, or is too low (+).",
            None => "The cost is unknown, since no run had `prices`. Set them under [model].",
        })?;
    }
    if total.ended_unknown > 0 {
        output::line(format!(
            "Pull requests that have ended, where the forge has not said how: {}.",
            total.ended_unknown
        ))?;
    }
    Ok(())
}

fn cells(row: &ReportRow) -> [String; HEADINGS.len()] {
    let cost = |microdollars: Option<i64>| match microdollars {
        Some(microdollars) => {
            let mark = if row.cost_is_partial { "+" } else { "" };
            format!("${:.2}{mark}", microdollars as f64 / 1e6)
        }
        None if row.cost_is_partial => "unknown".into(),
        None => NOTHING.into(),
    };
    let per_merge = match row.merged {
        0 => NOTHING.into(),
        _ => cost(row.microdollars_per_merge),
    };

    [
        row.jobs.to_string(),
        row.published.to_string(),
        row.merged.to_string(),
        row.closed_unmerged.to_string(),
        row.milliseconds_to_decision.map_or(NOTHING.into(), length),
        row.tokens.to_string(),
        cost(row.microdollars),
        per_merge,
    ]
}

/// Formats a length of time in the largest unit that fits, such as `1.5h`.
fn length(milliseconds: i64) -> String {
    let seconds = milliseconds / 1000;
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..86400 => format!("{:.1}h", seconds as f64 / 3600.0),
        86400.. => format!("{:.1}d", seconds as f64 / 86400.0),
    }
}

/// Reads a length of time before now, a date in UTC, or a time in RFC 3339.
fn parse_since(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    let ago = || {
        let span: Span = text.parse().ok().filter(|span: &Span| span.is_positive())?;
        let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Timestamp::now().saturating_sub(length).ok()
    };
    // A time with no offset would be read as its date alone.
    let midnight = || {
        let date = Date::strptime("%F", text).ok()?;
        Some(date.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp())
    };

    let since = text.parse().ok().or_else(midnight).or_else(ago);
    since.ok_or("write a length of time such as 12h or 7d, or a date such as 2026-01-31".into())
}
