//! What model calls have cost.

use jiff::Timestamp;
use rusqlite::{Row, Transaction, params};

use super::{
    database::Store,
    error::Result,
    sql::{optional_row, rows},
};
use crate::domain::{
    ids::JobId,
    job::Job,
    policy::spend::{DaySpend, Spend},
};

/// The columns that `read_spend` expects.
const SUMS: &str = "sum(input), sum(cache_read), sum(output), sum(tokens), sum(microdollars)";

impl Store {
    /// Adds to the spend of the job's latest run. A correction of an estimate may be negative.
    ///
    /// `at` is when the request began, so that an estimate and its correction fall on one day.
    pub async fn add_spend(&self, job: &Job, at: Timestamp, spend: Spend) -> Result<()> {
        let sql = "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
                   ON CONFLICT DO UPDATE
                   SET input = input + ?6, cache_read = cache_read + ?7, output = output + ?8,
                       tokens = tokens + ?9, microdollars = microdollars + ?10";
        let run = job.run();
        let repo = job.origin.repo.clone();
        let is_fork = job.origin.is_fork();

        self.write(move |transaction| {
            transaction.prepare_cached(sql)?.execute(params![
                run.job,
                run.number,
                day(at),
                repo,
                is_fork,
                spend.input,
                spend.cache_read,
                spend.output,
                spend.tokens,
                spend.microdollars
            ])?;
            Ok(())
        })
        .await
    }

    /// Returns the spend of one run, or of all the job's runs. It is `None` if no model was called.
    pub async fn spend_of(&self, job: JobId, run: Option<u32>) -> Result<Option<Spend>> {
        self.read(move |transaction| of_job(transaction, job, run))
            .await
    }

    /// Returns the spend of today in UTC, for each repository and for its forks apart.
    pub async fn spend_today(&self) -> Result<Vec<DaySpend>> {
        let sql = format!("SELECT {SUMS}, repo, fork FROM spend WHERE day = ? GROUP BY repo, fork");
        let read_day = |row: &Row<'_>| {
            Ok(DaySpend {
                spend: read_spend(row)?,
                repo: row.get(5)?,
                fork: row.get(6)?,
            })
        };
        self.read(move |transaction| rows(transaction, &sql, [day(Timestamp::now())], read_day))
            .await
    }
}

/// Does what [`Store::spend_of`] does, within a transaction.
pub(super) fn of_job(
    transaction: &Transaction<'_>,
    job: JobId,
    run: Option<u32>,
) -> Result<Option<Spend>> {
    let sql =
        format!("SELECT {SUMS} FROM spend WHERE job = ? AND run = coalesce(?, run) GROUP BY job");
    optional_row(transaction, &sql, (job, run), read_spend)
}

fn read_spend(row: &Row<'_>) -> rusqlite::Result<Spend> {
    Ok(Spend {
        input: row.get(0)?,
        cache_read: row.get(1)?,
        output: row.get(2)?,
        tokens: row.get(3)?,
        microdollars: row.get(4)?,
    })
}

fn day(at: Timestamp) -> String {
    at.strftime("%F").to_string()
}
