//! The notices that are still to be posted. Each is stored together with the change it tells of.

use jiff::Timestamp;
use rusqlite::{Error::FromSqlConversionFailure, Row, Transaction, params, types::Type};

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::Result,
    sql::{json_column, optional_time_column, rows, to_json},
};
use crate::domain::{
    ids::JobId,
    job::{Job, notice::Notice},
    plan::Action,
};

/// A notice that has not been settled.
#[derive(Clone)]
pub struct PendingNotice {
    pub id: u64,
    /// The job that the notice is about. A response to a command has none.
    pub job: Option<JobId>,
    /// The forge's own name for the repository.
    pub identity: String,
    /// The issue or pull request that gets the notice.
    pub number: u64,
    pub is_on_a_pull: bool,
    pub notice: Notice,
    /// The write, if it was stored with the notice.
    action: Option<Action>,
    /// When it was last tried. If this is set, the forge may have the notice already.
    pub begun_at: Option<Timestamp>,
}

impl PendingNotice {
    /// Returns the write that gives the notice.
    pub fn action(&self, installation: &str) -> Option<Action> {
        let fixed = || {
            self.notice
                .action(self.job?, self.number, installation, self.id)
        };
        self.action.clone().or_else(fixed)
    }
}

/// What became of a notice.
pub enum NoticeOutcome {
    /// The forge has the notice. The text says what was made.
    Given(String),
    /// The notice will never be posted. The text says why.
    Dropped(String),
}

impl Store {
    /// Returns a repository's pending notices, oldest first.
    pub async fn notices(&self, repo: &str, limit: u32) -> Result<Vec<PendingNotice>> {
        let sql = "SELECT id, job, number, notice, begun_at, identity, on_a_pull, action
                   FROM notices WHERE repo = ? ORDER BY id LIMIT ?";
        let values = (repo.to_owned(), limit);
        self.read(move |transaction| rows(transaction, sql, values, read_notice))
            .await
    }

    /// Records that a notice is about to be posted.
    pub async fn begin_notice(&self, pending: PendingNotice) -> Result<()> {
        let event = AuditEvent::NoticeBegun {
            notice: pending.notice.to_string(),
            number: pending.number,
        };
        self.write(move |transaction| {
            let now = Timestamp::now().as_millisecond();
            let sql = "UPDATE notices SET begun_at = ? WHERE id = ?";
            transaction.execute(sql, params![now, pending.id])?;
            audit_log::append(transaction, Actor::Daemon, pending.job, event)
        })
        .await
    }

    /// Takes a notice off the list. `next` is a notice that follows from it, in the same place.
    pub async fn settle_notice(
        &self,
        pending: PendingNotice,
        outcome: NoticeOutcome,
        next: Option<Notice>,
    ) -> Result<()> {
        let notice = pending.notice.to_string();
        let event = match outcome {
            NoticeOutcome::Given(made) => AuditEvent::NoticeGiven { notice, made },
            NoticeOutcome::Dropped(why) => AuditEvent::NoticeDropped { notice, why },
        };
        self.write(move |transaction| {
            transaction.execute("DELETE FROM notices WHERE id = ?", [pending.id])?;
            if let Some((job, next)) = pending.job.zip(next) {
                add(transaction, job, pending.number, next)?;
            }
            audit_log::append(transaction, Actor::Daemon, pending.job, event)
        })
        .await
    }
}

/// Adds a notice on the job's own issue or pull request, if people are told about this job.
pub(super) fn add_about(transaction: &Transaction<'_>, job: &Job, notice: Notice) -> Result<()> {
    match job.origin.number() {
        Some(number) if job.origin.notices => add(transaction, job.id, number, notice),
        _ => Ok(()),
    }
}

/// Adds a notice about a job, on the issue or pull request that has this number.
pub(super) fn add(
    transaction: &Transaction<'_>,
    job: JobId,
    number: u64,
    notice: Notice,
) -> Result<()> {
    add_with(transaction, job, number, notice, None)
}

/// Does what [`add`] does, for a notice whose write may be `action`.
pub(super) fn add_with(
    transaction: &Transaction<'_>,
    job: JobId,
    number: u64,
    notice: Notice,
    action: Option<&Action>,
) -> Result<()> {
    let sql = "INSERT INTO notices (job, number, notice, action, repo, identity, on_a_pull)
               SELECT id, ?2, ?3, ?4, repo, origin ->> 'repo_identity',
                      ?2 IS NOT origin ->> '$.issue.number'
               FROM jobs WHERE id = ?1";
    let action = action.map(to_json).transpose()?;
    transaction.execute(sql, params![job, number, notice.to_string(), action])?;
    Ok(())
}

fn read_notice(row: &Row<'_>) -> rusqlite::Result<PendingNotice> {
    let notice = row.get::<_, String>(3)?.parse();
    Ok(PendingNotice {
        id: row.get(0)?,
        job: row.get(1)?,
        number: row.get(2)?,
        notice: notice.map_err(|error| FromSqlConversionFailure(3, Type::Text, Box::new(error)))?,
        begun_at: optional_time_column(row, 4)?,
        identity: row.get(5)?,
        is_on_a_pull: row.get(6)?,
        action: json_column(row, 7)?,
    })
}
