//! The steps of a run. A step is stored before anything is created for it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::{Row, Transaction, params};

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::{Error, Result},
    jobs,
    sql::{json_column, optional_time_column, rows, state_in, to_json},
};
use crate::domain::{
    ids::{Digest, JobId, RunId, Sha, StepId},
    job::{Event, Job, State},
    sandbox::{Confinement, StepSpec},
};

/// A step, as the store holds it.
pub struct StoredStep {
    pub id: StepId,
    pub spec: StepSpec,
    /// For the agent, this is `None` until its worker is released.
    pub started_at: Option<Timestamp>,
}

impl Store {
    /// Begins a new run of a queued job, and stores the step of its agent.
    pub async fn schedule(&self, id: JobId, spec: StepSpec) -> Result<Job> {
        self.write(move |transaction| {
            let job = jobs::apply(transaction, Actor::Daemon, id, Event::Scheduled)?;
            insert(transaction, job.run().agent(), spec, None)?;
            Ok(job)
        })
        .await
    }

    /// Records that the agent of a run is about to be released.
    pub async fn start_agent(
        &self,
        run: RunId,
        controls: BTreeMap<String, Digest>,
        merge_base: Option<Sha>,
        attachments_left_out: Vec<String>,
    ) -> Result<Job> {
        let sql = "UPDATE steps SET started_at = ? WHERE job = ? AND run = ? AND step = 'agent'";
        self.write(move |transaction| {
            let now = Timestamp::now().as_millisecond();
            transaction.execute(sql, params![now, run.job, run.number])?;

            let started = Event::Started {
                controls,
                merge_base,
                attachments_left_out,
            };
            jobs::apply(transaction, Actor::Daemon, run.job, started)
        })
        .await
    }

    /// Stores a step whose sandbox starts ahead of its turn. [`Self::begin_step`] follows later.
    pub async fn store_step(&self, step: StepId, spec: StepSpec) -> Result<()> {
        self.write(move |transaction| insert(transaction, step, spec, None))
            .await
    }

    /// Stores a step other than the agent, which starts at once.
    pub async fn begin_step(&self, step: StepId, spec: StepSpec) -> Result<()> {
        self.write(move |transaction| {
            insert(transaction, step, spec, Some(Timestamp::now()))?;

            // A shell stands beside its job, which stays as it is.
            if !step.step.is_for_a_shell() {
                let begun = Event::StepBegun { step: step.step };
                jobs::apply(transaction, Actor::Daemon, step.run.job, begun)?;
            }
            Ok(())
        })
        .await
    }

    /// Returns the steps of a run, in the order in which they started.
    pub async fn steps_of(&self, run: RunId) -> Result<Vec<StoredStep>> {
        let sql = "SELECT json_quote(step), spec, started_at FROM steps WHERE job = ? AND run = ?
                   ORDER BY started_at NULLS LAST";
        let read_step = move |row: &Row<'_>| {
            Ok(StoredStep {
                id: run.step(json_column(row, 0)?),
                spec: json_column(row, 1)?,
                started_at: optional_time_column(row, 2)?,
            })
        };
        self.read(move |transaction| rows(transaction, sql, (run.job, run.number), read_step))
            .await
    }

    /// Returns one step, or [`Error::NoStep`].
    pub async fn step(&self, id: StepId) -> Result<StoredStep> {
        let mut steps = self.steps_of(id.run).await?.into_iter();
        steps.find(|step| step.id == id).ok_or(Error::NoStep(id))
    }

    /// Returns the confinement of each step of the jobs that are in a run.
    ///
    /// Such a step may be on a backend that the config no longer names.
    pub async fn confinements_in_use(&self) -> Result<Vec<Confinement>> {
        let sql = format!(
            "SELECT DISTINCT spec -> 'confinement' FROM jobs JOIN steps ON job = id WHERE {}",
            state_in(&State::IN_A_RUN)
        );
        self.read(move |transaction| rows(transaction, &sql, [], |row| json_column(row, 0)))
            .await
    }
}

/// A step that a restart cut short is made again, and then replaces its old row.
fn insert(
    transaction: &Transaction<'_>,
    step: StepId,
    spec: StepSpec,
    started_at: Option<Timestamp>,
) -> Result<()> {
    let values = params![
        step.run.job,
        step.run.number,
        step.step.to_string(),
        to_json(&spec)?,
        started_at.map(Timestamp::as_millisecond)
    ];
    transaction.execute("REPLACE INTO steps VALUES (?, ?, ?, ?, ?)", values)?;

    let event = AuditEvent::StepStored {
        step: step.to_string(),
        spec: Box::new(spec),
    };
    audit_log::append(transaction, Actor::Daemon, Some(step.run.job), event)
}
