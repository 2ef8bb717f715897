//! The notices that are still to be posted. Each is stored together with the change it tells of.

use jiff::Timestamp;
use rusqlite::{Error::FromSqlConversionFailure, Row, Transaction, params, types::Type};

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::Result,
    sql::{optional_time_column, rows},
};
use crate::domain::{
    ids::JobId,
    job::{Job, notice::Notice},
};

/// A notice that has not been settled.
#[derive(Clone, Copy)]
pub struct PendingNotice {
    pub id: u64,
    pub job: JobId,
    /// The issue or pull request that gets the notice.
    pub number: u64,
    pub notice: Notice,
    /// When it was last tried. If this is set, the forge may have the notice already.
    pub begun_at: Option<Timestamp>,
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
        let sql = "SELECT notices.id, job, notices.number, notice, begun_at
                   FROM notices CROSS JOIN jobs ON jobs.id = job
                   WHERE repo = ? ORDER BY notices.id LIMIT ?";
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
            audit_log::append(transaction, Actor::Daemon, Some(pending.job), event)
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
            if let Some(next) = next {
                add(transaction, pending.job, pending.number, next)?;
            }
            audit_log::append(transaction, Actor::Daemon, Some(pending.job), event)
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

/// Adds a notice on the issue or pull request that has this number.
pub(super) fn add(
    transaction: &Transaction<'_>,
    job: JobId,
    number: u64,
    notice: Notice,
) -> Result<()> {
    let sql = "INSERT INTO notices (job, number, notice) VALUES (?, ?, ?)";
    transaction.execute(sql, params![job, number, notice.to_string()])?;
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
    })
}
