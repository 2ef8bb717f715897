//! The sandboxes of a run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::{Transaction, params};
use serde_json::json;

use super::{Actor, Error, Result, Store, audit, jobs, json_column, rows, time_column, to_json};
use crate::domain::{
    ids::{Digest, JobId, RunId, Sha, StepId},
    job::{Event, Job},
    sandbox::StepSpec,
};

const ONE_STEP: &str = "job = ?1 AND run = ?2 AND step = ?3";

impl Store {
    /// Begins a new run of a queued job, and stores its step before anything is created for it.
    pub async fn schedule(&self, id: JobId, spec: StepSpec) -> Result<Job> {
        self.write(move |transaction| {
            let job = jobs::apply(transaction, Actor::Daemon, id, &Event::Scheduled)?;
            insert(transaction, job.run().agent(), &spec, None)?;
            Ok(job)
        })
        .await
    }

    /// Stores a step other than the agent, before anything is created for it.
    pub async fn begin_step(&self, step: StepId, spec: StepSpec) -> Result<Job> {
        self.write(move |transaction| {
            insert(transaction, step, &spec, Some(Timestamp::now()))?;
            jobs::apply(
                transaction,
                Actor::Daemon,
                step.run.job,
                &Event::StepBegun { step: step.step },
            )
        })
        .await
    }

    /// A run's steps, each with its spec and when it started, in that order.
    pub async fn steps_of(&self, run: RunId) -> Result<Vec<(StepId, StepSpec, Option<Timestamp>)>> {
        let sql = "SELECT json_quote(step), spec, started_at FROM steps WHERE job = ? AND run = ? ORDER BY started_at NULLS LAST";
        self.read(move |transaction| {
            rows(transaction, sql, params![run.job, run.number], |row| {
                let started = row.get::<_, Option<i64>>(2)?.map(|_| time_column(row, 2));
                Ok((
                    run.step(json_column(row, 0)?),
                    json_column(row, 1)?,
                    started.transpose()?,
                ))
            })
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
            jobs::apply(
                transaction,
                Actor::Daemon,
                step.run.job,
                &Event::Started {
                    controls,
                    merge_base,
                },
            )
        })
        .await
    }

    /// Puts the digest of a finished log into the chain.
    pub async fn note_log(&self, step: StepId, log: Digest) -> Result<()> {
        let event = json!({ "event": "log_closed", "step": step.to_string(), "log": log });
        self.write(move |transaction| {
            audit::append(transaction, Actor::Daemon, Some(step.run.job), event)
        })
        .await
    }

    /// The step's spec, and when its worker was released.
    pub async fn step(&self, step: StepId) -> Result<(StepSpec, Option<Timestamp>)> {
        let found = self
            .steps_of(step.run)
            .await?
            .into_iter()
            .find(|(id, ..)| *id == step);
        found
            .map(|(_, spec, started)| (spec, started))
            .ok_or(Error::NoStep(step))
    }
}

/// A step that a restart cut short is made again.
fn insert(
    transaction: &Transaction<'_>,
    step: StepId,
    spec: &StepSpec,
    started: Option<Timestamp>,
) -> Result<()> {
    transaction.execute(
        "REPLACE INTO steps VALUES (?, ?, ?, ?, ?)",
        params![
            step.run.job,
            step.run.number,
            step.step.to_string(),
            to_json(spec)?,
            started.map(|at| at.as_millisecond())
        ],
    )?;
    let event = json!({ "event": "step_stored", "step": step.to_string(), "spec": spec });
    audit::append(transaction, Actor::Daemon, Some(step.run.job), event)
}
