//! When each job began to wait for a person, and how long its first decision took.

use jiff::Timestamp;
use rusqlite::Transaction;

use super::{
    error::Result,
    sql::{optional_row, time_column},
};
use crate::domain::{
    ids::JobId,
    job::{Event, Job, Progress, gate::triage::needs_a_person},
};

/// Starts or ends a job's wait, if `event` did so. The job had the progress `before` that event.
pub fn follow(
    transaction: &Transaction<'_>,
    before: &Progress,
    event: &Event,
    job: &Job,
) -> Result<()> {
    let now = job.updated_at.as_millisecond();
    match (is_waiting(before), is_waiting(&job.progress)) {
        (false, true) => {
            transaction.execute("REPLACE INTO waits VALUES (?, ?)", (job.id, now))?;
        }
        (true, false) => {
            if is_a_decision(event) {
                let sql = "UPDATE figures SET decided = 1, milliseconds_waited = max(?2 - since, 0)
                           FROM waits
                           WHERE waits.job = ?1 AND figures.job = ?1 AND run = 0 AND NOT decided";
                transaction.execute(sql, (job.id, now))?;
            }
            transaction.execute("DELETE FROM waits WHERE job = ?", [job.id])?;
        }
        (false, false) | (true, true) => {}
    }
    Ok(())
}

/// Returns when a job began to wait, if it waits.
pub fn since(transaction: &Transaction<'_>, job: JobId) -> Result<Option<Timestamp>> {
    let sql = "SELECT since FROM waits WHERE job = ?";
    optional_row(transaction, sql, [job], |row| time_column(row, 0))
}

/// The wait goes on while an operator's change is checked.
fn is_waiting(progress: &Progress) -> bool {
    needs_a_person(progress) || progress.gate.recheck.is_some()
}

fn is_a_decision(event: &Event) -> bool {
    matches!(
        event,
        Event::Approved { .. }
            | Event::Discarded
            | Event::Retried { .. }
            | Event::Answered { .. }
            | Event::ResolutionAsked { .. }
    )
}
