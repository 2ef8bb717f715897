//! What a list shows of a job, besides the job's own row.

use jiff::Timestamp;
use rusqlite::Transaction;

use super::{
    database::Store,
    error::Result,
    pulls::{self, OwnPull, PullState},
    spend,
    sql::{json_column, optional_row},
    waits,
};
use crate::domain::{
    ids::Digest,
    job::{
        Job, Kind, State,
        gate::triage::{Outline, needs_a_person},
    },
    plan::{Changes, Receipt},
    policy::spend::Spend,
};

/// The facts about a job that other tables hold.
pub struct Extras {
    /// Only a job that needs a person has this.
    pub waiting: Option<Waiting>,
    /// The pull request that the job opened or revises.
    pub pull: Option<JobsPull>,
}

/// What an operator is told about a job that needs a person.
pub struct Waiting {
    pub since: Timestamp,
    /// The outline of the job's plan or unfinished work. It is empty if there is neither.
    pub outline: Outline,
    pub spend: Option<Spend>,
}

/// One of Cordon's pull requests, as the last poll found it.
pub struct JobsPull {
    pub number: u64,
    pub url: Option<String>,
    /// It is `None` if the pull request has ended, and the forge has not said how.
    pub state: Option<PullState>,
    /// It is open, and conflicts with its base.
    pub conflicts: bool,
}

impl Extras {
    /// Returns the number of the open pull request that `job` has left behind, if it has ended.
    pub fn open_pull_of(&self, job: &Job) -> Option<u64> {
        let pull = self.pull.as_ref()?;
        let is_open = pull.state == Some(PullState::Open);
        (is_open && job.progress.state == State::Done).then_some(pull.number)
    }
}

impl Store {
    /// Returns each job with its extras. All of them take one trip to the database.
    pub async fn with_extras(&self, jobs: Vec<Job>) -> Result<Vec<(Job, Extras)>> {
        self.read(move |transaction| {
            let add_extras = |job| extras(transaction, &job).map(|extras| (job, extras));
            jobs.into_iter().map(add_extras).collect()
        })
        .await
    }

    /// Returns the extras of one job.
    pub async fn extras_of(&self, job: Job) -> Result<Extras> {
        self.read(move |transaction| extras(transaction, &job))
            .await
    }
}

fn extras(transaction: &Transaction<'_>, job: &Job) -> Result<Extras> {
    Ok(Extras {
        waiting: waiting(transaction, job)?,
        pull: pull(transaction, job)?,
    })
}

fn waiting(transaction: &Transaction<'_>, job: &Job) -> Result<Option<Waiting>> {
    if !needs_a_person(&job.progress) {
        return Ok(None);
    }

    let outline = match job.progress.plan_or_work() {
        Some(plan) => outline(transaction, plan)?,
        None => Outline::default(),
    };
    Ok(Some(Waiting {
        since: waits::since(transaction, job.id)?.unwrap_or(job.updated_at),
        outline,
        spend: spend::of_job(transaction, job.id, None)?,
    }))
}

fn outline(transaction: &Transaction<'_>, plan: &Digest) -> Result<Outline> {
    let key = [plan.as_str()];
    let sql = "SELECT outline FROM outlines WHERE plan = ?";
    if let Some(outline) = optional_row(transaction, sql, key, |row| json_column(row, 0))? {
        return Ok(outline);
    }

    // An earlier release stored this plan.
    let sql = "SELECT changes FROM plans WHERE digest = ?";
    let changes: Option<Changes> = optional_row(transaction, sql, key, |row| json_column(row, 0))?;
    Ok(Outline::of(&changes.unwrap_or_default().files))
}

fn pull(transaction: &Transaction<'_>, job: &Job) -> Result<Option<JobsPull>> {
    let origin = &job.origin;
    let found = match origin.kind {
        Kind::Fix => opened_by(transaction, job)?,
        Kind::Revise => origin.pull.clone().map(|pull| (pull.number, pull.url)),
        Kind::Review | Kind::Investigate => None,
    };
    let Some((number, url)) = found else {
        return Ok(None);
    };

    let own = pulls::own(transaction, &origin.repo_identity, number)?;
    Ok(Some(JobsPull {
        number,
        url,
        state: own.and_then(OwnPull::state),
        conflicts: own.is_some_and(|own| own.open && own.conflicts),
    }))
}

/// Returns the number and the address of the pull request that a job opened, if it opened one.
fn opened_by(transaction: &Transaction<'_>, job: &Job) -> Result<Option<(u64, Option<String>)>> {
    let gate = &job.progress.gate;
    let Some(plan) = gate.plan.as_ref().filter(|_| gate.writes > 0) else {
        return Ok(None);
    };

    let sql = "SELECT receipt FROM writes WHERE plan = ? AND receipt ->> 'pull_request' NOT NULL";
    let receipt: Option<Receipt> =
        optional_row(transaction, sql, [plan.as_str()], |row| json_column(row, 0))?;
    Ok(receipt.and_then(|receipt| Some((receipt.pull_request?, address_in(&receipt.made)))))
}

/// Finds the address in a receipt's text, such as `pull request ADDRESS, without the labels: …`.
fn address_in(made: &str) -> Option<String> {
    let link = made.strip_prefix("pull request ")?.split(", ").next()?;
    link.starts_with("http").then(|| link.to_owned())
}
