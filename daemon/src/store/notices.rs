//! Notices that are owed. Each is stored together with what it tells of.

use jiff::Timestamp;
use rusqlite::{Transaction, params, types::Type};
use serde_json::json;

use super::{Actor, Result, Store, audit, rows};
use crate::domain::{
    ids::JobId,
    job::{Job, notice::Notice},
};

#[derive(Clone, Copy)]
pub struct Pending {
    pub id: u64,
    pub job: JobId,
    pub number: u64,
    pub notice: Notice,
    pub begun_at: Option<Timestamp>,
}

impl Store {
    /// Oldest first.
    pub async fn notices(&self, repo: &str, limit: u32) -> Result<Vec<Pending>> {
        let sql = "SELECT notices.id, job, notices.number, notice, begun_at FROM notices CROSS JOIN jobs ON jobs.id = job
                   WHERE repo = ? ORDER BY notices.id LIMIT ?";
        let repo = repo.to_owned();
        self.read(move |transaction| {
            rows(transaction, sql, params![repo, limit], |row| {
                let notice = row.get::<_, String>(3)?.parse();
                Ok(Pending {
                    id: row.get(0)?,
                    job: row.get(1)?,
                    number: row.get(2)?,
                    notice: notice.map_err(|error| {
                        rusqlite::Error::FromSqlConversionFailure(3, Type::Text, Box::new(error))
                    })?,
                    begun_at: row
                        .get::<_, Option<i64>>(4)?
                        .and_then(|at| Timestamp::from_millisecond(at).ok()),
                })
            })
        })
        .await
    }

    pub async fn begin_notice(&self, pending: Pending) -> Result<()> {
        let event = json!({
            "event": "notice_begun", "notice": pending.notice.to_string(), "number": pending.number,
        });
        self.write(move |transaction| {
            transaction.execute(
                "UPDATE notices SET begun_at = ? WHERE id = ?",
                params![Timestamp::now().as_millisecond(), pending.id],
            )?;
            audit::append(transaction, Actor::Daemon, Some(pending.job), event)
        })
        .await
    }

    /// With what it made, or why it is not given. `next` follows from it.
    pub async fn settle_notice(
        &self,
        pending: Pending,
        outcome: std::result::Result<String, String>,
        next: Option<Notice>,
    ) -> Result<()> {
        let notice = pending.notice.to_string();
        let event = match outcome {
            Ok(made) => json!({ "event": "notice_given", "notice": notice, "made": made }),
            Err(why) => json!({ "event": "notice_dropped", "notice": notice, "why": why }),
        };
        self.write(move |transaction| {
            transaction.execute("DELETE FROM notices WHERE id = ?", [pending.id])?;
            next.map_or(Ok(()), |notice| {
                add(transaction, pending.job, pending.number, notice)
            })?;
            audit::append(transaction, Actor::Daemon, Some(pending.job), event)
        })
        .await
    }
}

/// If the job is one that people are told of.
pub(super) fn tell(transaction: &Transaction<'_>, job: &Job, notice: Notice) -> Result<()> {
    job.origin
        .number()
        .filter(|_| job.origin.notices)
        .map_or(Ok(()), |number| add(transaction, job.id, number, notice))
}

pub(super) fn add(
    transaction: &Transaction<'_>,
    job: JobId,
    number: u64,
    notice: Notice,
) -> Result<()> {
    transaction.execute(
        "INSERT INTO notices (job, number, notice) VALUES (?, ?, ?)",
        params![job, number, notice.to_string()],
    )?;
    Ok(())
}
