//! The sandboxes of a run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::params;
use serde_json::json;

use super::{Actor, Error, Result, Store, audit, jobs, json_column, rows, time_column, to_json};
use crate::domain::{
    ids::{Digest, JobId, Sha, StepId},
    job::Job,
    sandbox::StepSpec,
    transition::Event,
};

const ONE_STEP: &str = "job = ?1 AND run = ?2 AND step = ?3";

impl Store {
    /// Begins a new run of a queued job, and stores its step before anything is created for it.
    pub async fn schedule(&self, id: JobId, spec: StepSpec) -> Result<Job> {
        self.write(move |transaction| {
            let job = jobs::apply(transaction, Actor::Daemon, id, &Event::Scheduled)?;
            let step = job.run().agent();
            transaction.execute(
                "INSERT INTO steps (job, run, step, spec) VALUES (?, ?, ?, ?)",
                params![id, step.run.number, step.step.to_string(), to_json(&spec)?],
            )?;
            let event = json!({ "event": "step_stored", "step": step.to_string(), "spec": spec });
            audit::append(transaction, Actor::Daemon, Some(id), event)?;
            Ok(job)
        })
        .await
    }

    pub async fn start_step(
        &self,
        step: StepId,
        controls: BTreeMap<String, Digest>,
        merge_base: Option<Sha>,
    ) -> Result<Job> {
        self.write(move |transaction| {
            transaction.execute(
                &format!("UPDATE steps SET started_at = ?4 WHERE {ONE_STEP}"),
                params![
                    step.run.job,
                    step.run.number,
                    step.step.to_string(),
                    Timestamp::now().as_millisecond()
                ],
            )?;
            jobs::apply(transaction, Actor::Daemon, step.run.job, &Event::Started { controls, merge_base })
        })
        .await
    }

    /// Puts the digest of a finished log into the chain.
    pub async fn note_log(&self, step: StepId, log: Digest) -> Result<()> {
        let event = json!({ "event": "log_closed", "step": step.to_string(), "log": log });
        self.write(move |transaction| audit::append(transaction, Actor::Daemon, Some(step.run.job), event))
            .await
    }

    /// The job's latest runs that started, oldest first.
    pub async fn started_runs(&self, job: JobId) -> Result<Vec<(u32, StepSpec, Timestamp)>> {
        let sql = "SELECT * FROM (SELECT run, spec, started_at FROM steps WHERE job = ? AND step = 'agent'
                   AND started_at NOT NULL ORDER BY run DESC LIMIT 20) ORDER BY run";
        self.read(move |transaction| {
            rows(transaction, sql, [job], |row| Ok((row.get(0)?, json_column(row, 1)?, time_column(row, 2)?)))
        })
        .await
    }

    /// The step's spec, and when its worker was released.
    pub async fn step(&self, step: StepId) -> Result<(StepSpec, Option<Timestamp>)> {
        self.read(move |transaction| {
            let sql = format!("SELECT spec, started_at FROM steps WHERE {ONE_STEP}");
            let mut found = rows(
                transaction,
                &sql,
                params![step.run.job, step.run.number, step.step.to_string()],
                |row| {
                    let started = row.get::<_, Option<i64>>(1)?.map(|_| time_column(row, 1));
                    Ok((json_column(row, 0)?, started.transpose()?))
                },
            )?;
            found.pop().ok_or(Error::NoStep(step))
        })
        .await
    }
}
