//! Reads rows of the table of jobs, within a transaction.

use rusqlite::{Params, Row, Transaction, params};

use super::{
    error::{Error, Result},
    sql::{json_column, rows, time_column},
};
use crate::domain::{
    ids::JobId,
    job::{Job, Kind, Origin},
};

/// The columns that [`read_job`] expects.
pub const JOB_COLUMNS: &str = "id, origin, progress, created_at, updated_at";

/// How the store names an issue or a pull request.
#[derive(Clone)]
pub struct SubjectKey {
    /// The repository's name in the config.
    pub repo: String,
    /// The forge's own name for the repository. It differs if another repository takes the name.
    pub identity: String,
    pub number: u64,
}

impl SubjectKey {
    /// Returns the key of the issue or pull request that a job is about, if it is about one.
    pub fn of(origin: &Origin) -> Option<Self> {
        Some(Self {
            repo: origin.repo.clone(),
            identity: origin.repo_identity.clone(),
            number: origin.number()?,
        })
    }

    /// Returns the key of the pull request that a review is about. Other jobs give `None`.
    pub(super) fn of_review(origin: &Origin) -> Option<Self> {
        Self::of(origin).filter(|_| origin.kind == Kind::Review)
    }
}

/// Returns the job with this id, or [`Error::NoJob`].
pub fn load(transaction: &Transaction<'_>, id: JobId) -> Result<Job> {
    let key = i64::try_from(id).map_err(|_| Error::NoJob(id))?;
    jobs_where(transaction, "id = ?", [key])?
        .pop()
        .ok_or(Error::NoJob(id))
}

/// Returns the jobs that meet `condition`, which is SQL and may end with an order and a limit.
pub fn jobs_where(
    transaction: &Transaction<'_>,
    condition: &str,
    parameters: impl Params,
) -> Result<Vec<Job>> {
    let sql = format!("SELECT {JOB_COLUMNS} FROM jobs WHERE {condition}");
    rows(transaction, &sql, parameters, read_job)
}

/// Returns the jobs of one kind on an issue or a pull request, newest first.
pub fn jobs_on(
    transaction: &Transaction<'_>,
    subject: &SubjectKey,
    kind: Kind,
    limit: u32,
) -> Result<Vec<Job>> {
    let condition = "repo = ? AND number = ?
                     AND origin ->> 'kind' = ? AND origin ->> 'repo_identity' = ?
                     ORDER BY id DESC LIMIT ?";
    let SubjectKey {
        repo,
        identity,
        number,
    } = subject;
    jobs_where(
        transaction,
        condition,
        params![repo, number, kind.to_string(), identity, limit],
    )
}

/// Converts a row that starts with [`JOB_COLUMNS`].
pub fn read_job(row: &Row<'_>) -> rusqlite::Result<Job> {
    Ok(Job {
        id: row.get(0)?,
        origin: json_column(row, 1)?,
        progress: json_column(row, 2)?,
        created_at: time_column(row, 3)?,
        updated_at: time_column(row, 4)?,
    })
}
