//! The pull requests that Cordon opened, and the commands that people gave on any pull request.

use std::collections::HashMap;

use rusqlite::{Row, Transaction, params};

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::Result,
    job_rows::SubjectKey,
    notices,
    repos::{Judgement, read_judgement},
    sql::rows,
};
use crate::domain::{
    ids::JobId,
    job::{Job, notice::Notice},
};

/// A pull request that Cordon opened.
#[derive(Clone, Copy)]
pub struct OwnPull {
    pub number: u64,
    /// The job that opened it.
    pub job: JobId,
    /// It was open at the last poll.
    pub open: bool,
}

impl Store {
    /// Returns every pull request that Cordon opened in the repository with this identity.
    pub async fn own_pulls(&self, identity: &str) -> Result<Vec<OwnPull>> {
        let sql = "SELECT number, job, open FROM own_pulls WHERE repo = ? ORDER BY number";
        let identity = identity.to_owned();
        let read_pull = |row: &Row<'_>| {
            Ok(OwnPull {
                number: row.get(0)?,
                job: row.get(1)?,
                open: row.get(2)?,
            })
        };
        self.read(move |transaction| rows(transaction, sql, [identity], read_pull))
            .await
    }

    /// Records that a pull request was closed or reopened, and that an issue must be reopened.
    pub async fn update_own_pull(&self, pull: OwnPull, issue_to_reopen: Option<u64>) -> Result<()> {
        let OwnPull { number, job, open } = pull;
        let event = if open {
            AuditEvent::PullRequestReopened { number }
        } else {
            AuditEvent::PullRequestClosed { number }
        };

        self.write(move |transaction| {
            let sql = "UPDATE own_pulls SET open = ? WHERE job = ? AND number = ?";
            transaction.execute(sql, params![open, job, number])?;
            if let Some(issue) = issue_to_reopen {
                notices::add(transaction, job, issue, Notice::Reopen)?;
            }
            audit_log::append(transaction, Actor::Daemon, Some(job), event)
        })
        .await
    }

    /// Returns what became of each command on a pull request, by the command's key.
    pub async fn judged_commands(&self, pull: SubjectKey) -> Result<HashMap<String, Judgement>> {
        let sql = "SELECT job, refusal, key FROM commands WHERE repo = ? AND number = ?";
        let read_command = |row: &Row<'_>| Ok((row.get(2)?, read_judgement(row)?));
        self.read(move |transaction| {
            let judged = rows(transaction, sql, (pull.identity, pull.number), read_command)?;
            Ok(judged.into_iter().collect())
        })
        .await
    }

    /// Records what became of commands that make no new job. `notice` answers them on the forge.
    pub async fn judge_commands(
        &self,
        pull: SubjectKey,
        commands: Vec<String>,
        judgement: Judgement,
        notice: Option<(JobId, Notice)>,
    ) -> Result<()> {
        let SubjectKey {
            repo,
            identity,
            number,
        } = pull;
        let (job, refusal) = match judgement {
            Judgement::Taken(job) => (Some(job), None),
            Judgement::Refused(why) => (None, Some(why)),
        };

        self.write(move |transaction| {
            for key in &commands {
                let sql = "INSERT INTO commands VALUES (?, ?, ?, ?, ?)";
                transaction.execute(sql, params![identity, number, key, job, refusal])?;
            }
            if let Some((job, notice)) = notice {
                notices::add(transaction, job, number, notice)?;
            }

            let event = match refusal {
                Some(why) => AuditEvent::CommandsNotTaken {
                    repo,
                    number,
                    commands,
                    why,
                },
                None => AuditEvent::AskedAgain {
                    repo,
                    number,
                    commands,
                    why: (),
                },
            };
            audit_log::append(transaction, Actor::Daemon, job, event)
        })
        .await
    }
}

/// Records that the commands which asked for a new job were taken.
pub(super) fn mark_commands_taken(transaction: &Transaction<'_>, job: &Job) -> Result<()> {
    let origin = &job.origin;
    for key in &origin.commands {
        let sql = "INSERT INTO commands VALUES (?, ?, ?, ?, NULL)";
        transaction.execute(
            sql,
            params![origin.repo_identity, origin.number(), key, job.id],
        )?;
    }
    Ok(())
}

/// Records that `job` opened the pull request with this number.
pub(super) fn add_own(transaction: &Transaction<'_>, job: &Job, number: u64) -> Result<()> {
    let sql = "REPLACE INTO own_pulls VALUES (?, ?, ?, true)";
    transaction.execute(sql, params![job.origin.repo_identity, number, job.id])?;
    Ok(())
}
