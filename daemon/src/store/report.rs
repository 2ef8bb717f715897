//! Adds up outcomes and spend.
//!
//! Triggers keep the tables `figures` and `sums` up to date. `migrations/0007_report.sql` has them.

use jiff::Timestamp;
use rusqlite::{Row, Transaction};

use super::{database::Store, error::Result, sql::rows};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// The lengths of time that the table `sums` has rows for. Each is a multiple of the one before.
const SPANS: [i64; 4] = [MINUTE, HOUR, DAY, 32 * DAY];
const SPANS_UP_TO_A_DAY: [i64; 3] = [MINUTE, HOUR, DAY];
/// How many of the latest days a report lists one by one.
const MAX_DAYS: i64 = 30;

/// The columns that [`read_figures`] expects after a name.
const COLUMNS: [&str; 10] = [
    "jobs",
    "published",
    "merged",
    "closed",
    "ended_unknown",
    "decided",
    "milliseconds_waited",
    "tokens",
    "microdollars",
    "unpriced",
];

/// What the rows of a report stand for. Each name is also that of a column.
#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Grouping {
    /// The repository's name in the config.
    Repo,
    /// The model's name, which is empty for a job that had none.
    Model,
    /// The kind of job.
    Kind,
}

/// The outcomes and the spend of the jobs that were made since some time.
pub struct Report {
    pub total: Figures,
    /// Each group with its name. The group with the most jobs is first.
    pub groups: Vec<(String, Figures)>,
    /// Each of the latest days in UTC with its date, oldest first. A day may have no jobs.
    pub days: Vec<(String, Figures)>,
}

/// What some jobs add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    pub jobs: u64,
    pub published: u64,
    pub merged: u64,
    /// The pull requests that were closed without a merge.
    pub closed: u64,
    /// The pull requests that have ended, where the forge has not said how.
    pub ended_unknown: u64,
    /// The jobs that have waited for a person, and have had a decision.
    pub decided: u64,
    /// How long those jobs waited for their first decisions, all together.
    pub milliseconds_waited: i64,
    pub tokens: i64,
    pub microdollars: i64,
    /// The runs that used a model with no prices.
    pub unpriced: u64,
}

impl Store {
    /// Adds up the jobs that were made at `since` or later.
    pub async fn report(&self, since: Timestamp, grouping: Grouping) -> Result<Report> {
        let since = since.as_millisecond().max(0);
        self.read(move |transaction| {
            let total = add_up(transaction, "''", since, &SPANS)?.pop();
            Ok(Report {
                total: total.unwrap_or_default().1,
                groups: add_up(transaction, &grouping.to_string(), since, &SPANS)?,
                days: latest_days(transaction, since)?,
            })
        })
        .await
    }
}

fn latest_days(transaction: &Transaction<'_>, since: i64) -> Result<Vec<(String, Figures)>> {
    let today = Timestamp::now().as_millisecond() / DAY;
    let since = since.max((today + 1 - MAX_DAYS) * DAY);
    let date = "date(made_at / 1000, 'unixepoch')";
    let busy_days = add_up(transaction, date, since, &SPANS_UP_TO_A_DAY)?;

    let days = (since / DAY..=today).map(|day| {
        let start = Timestamp::from_millisecond(day * DAY).unwrap_or_default();
        let date = start.strftime("%F").to_string();
        let found = busy_days.iter().find(|(busy, _)| *busy == date);
        (date, found.map(|day| day.1).unwrap_or_default())
    });
    Ok(days.collect())
}

/// Adds up the figures from `since` on, for each value of the SQL expression `name`.
///
/// Single jobs are read only up to the next whole minute. Then come the sums of minutes up to the
/// next whole hour, and so on. So the result is exact, and few rows are read.
fn add_up(
    transaction: &Transaction<'_>,
    name: &str,
    since: i64,
    spans: &[i64],
) -> Result<Vec<(String, Figures)>> {
    let next_whole = |span: &i64| (since + span - 1) / span * span;
    let mut bounds = vec![since];
    bounds.extend(spans.iter().map(next_whole));
    bounds.push(i64::MAX);

    let mut sources = vec!["figures WHERE true".to_owned()];
    sources.extend(spans.iter().map(|span| format!("sums WHERE span = {span}")));

    let columns = COLUMNS.join(", ");
    let parts = sources.iter().zip(1..).map(|(source, start)| {
        let end = start + 1;
        format!(
            "SELECT {name} AS name, {columns} FROM {source}
             AND made_at >= ?{start} AND made_at < ?{end}"
        )
    });
    let parts = parts.collect::<Vec<_>>().join(" UNION ALL ");
    let sums = COLUMNS.map(|column| format!("sum({column})")).join(", ");

    // A job that has moved to another model leaves a sum of nothing behind.
    let sql = format!(
        "SELECT name, {sums} FROM ({parts}) GROUP BY name
         HAVING sum(jobs) > 0 OR sum(tokens) > 0 ORDER BY sum(jobs) DESC, name"
    );
    let bounds = rusqlite::params_from_iter(bounds);
    rows(transaction, &sql, bounds, read_figures)
}

fn read_figures(row: &Row<'_>) -> rusqlite::Result<(String, Figures)> {
    let figures = Figures {
        jobs: row.get(1)?,
        published: row.get(2)?,
        merged: row.get(3)?,
        closed: row.get(4)?,
        ended_unknown: row.get(5)?,
        decided: row.get(6)?,
        milliseconds_waited: row.get(7)?,
        tokens: row.get(8)?,
        microdollars: row.get(9)?,
        unpriced: row.get(10)?,
    };
    Ok((row.get(0)?, figures))
}
