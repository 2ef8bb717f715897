//! What model calls have cost.

use jiff::Timestamp;
use rusqlite::{Row, params};
use serde_json::json;

use super::{Actor, Result, Store, audit, rows};
use crate::domain::{
    ids::{Digest, JobId, StepId},
    job::Job,
    policy::spend::{DaySpend, Spend},
};

const SUMS: &str = "sum(input), sum(cache_read), sum(output), sum(tokens), sum(microdollars)";

impl Store {
    /// `at` is when the request began, so that an estimate and its correction fall on one day.
    pub async fn add_spend(&self, job: &Job, at: Timestamp, spend: Spend) -> Result<()> {
        let (run, repo, fork) = (job.run(), job.origin.repo.clone(), job.origin.is_fork());
        let Spend {
            input,
            cache_read,
            output,
            tokens,
            microdollars,
        } = spend;
        self.write(move |transaction| {
            let sql =
                "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE
                       SET input = input + ?6, cache_read = cache_read + ?7, output = output + ?8,
                           tokens = tokens + ?9, microdollars = microdollars + ?10";
            let values = params![
                run.job,
                run.number,
                day(at),
                repo,
                fork,
                input,
                cache_read,
                output,
                tokens,
                microdollars
            ];
            Ok(transaction.prepare_cached(sql)?.execute(values).map(drop)?)
        })
        .await
    }

    /// Of one run, or of all the job's runs. `None` if no model was called.
    pub async fn spend_of(&self, job: JobId, run: Option<u32>) -> Result<Option<Spend>> {
        let sql = format!(
            "SELECT {SUMS} FROM spend WHERE job = ? AND run = coalesce(?, run) GROUP BY job"
        );
        self.read(move |transaction| Ok(rows(transaction, &sql, params![job, run], spend)?.pop()))
            .await
    }

    pub async fn spend_today(&self) -> Result<Vec<DaySpend>> {
        let sql = format!("SELECT {SUMS}, repo, fork FROM spend WHERE day = ? GROUP BY repo, fork");
        let part = |row: &Row<'_>| {
            Ok(DaySpend {
                spend: spend(row)?,
                repo: row.get(5)?,
                fork: row.get(6)?,
            })
        };
        self.read(move |transaction| rows(transaction, &sql, [day(Timestamp::now())], part))
            .await
    }

    /// Puts the digest of a step's evidence, and its run's spend, into the chain.
    pub async fn note_evidence(&self, step: StepId, evidence: Digest) -> Result<()> {
        let spend = self.spend_of(step.run.job, Some(step.run.number)).await?;
        let event = json!({
            "event": "gateway_closed", "step": step.to_string(), "evidence": evidence, "spend": spend,
        });
        self.write(move |transaction| {
            audit::append(transaction, Actor::Daemon, Some(step.run.job), event)
        })
        .await
    }
}

fn spend(row: &Row<'_>) -> rusqlite::Result<Spend> {
    let (input, cache_read, output, tokens, microdollars) = row.try_into()?;
    Ok(Spend {
        input,
        cache_read,
        output,
        tokens,
        microdollars,
    })
}

fn day(at: Timestamp) -> String {
    at.strftime("%F").to_string()
}
