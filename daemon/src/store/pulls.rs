//! The pull requests that Cordon opened, and the commands that people gave on any pull request.

use std::collections::HashMap;

use rusqlite::{Row, Transaction, params};
use serde::Deserialize;

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::Result,
    job_rows::SubjectKey,
    notices,
    repos::{Judgement, read_judgement},
    sql::{json_column, optional_row, rows},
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
    /// It is `None` while the pull request is open, and until the forge has been asked.
    pub ending: Option<Ending>,
    /// It conflicted with its base when the two were last compared.
    pub conflicts: bool,
}

/// How a pull request ended.
#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    /// It was merged, which is final.
    Merged,
    /// It was closed without a merge, and can be reopened.
    Closed,
    /// The forge no longer has it, and so cannot say.
    Gone,
}

/// Where a pull request stands, as the API spells it.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum PullState {
    /// It was open at the last poll.
    Open,
    /// It was merged.
    Merged,
    /// It was closed without a merge.
    Closed,
}

impl OwnPull {
    /// Returns where the pull request stands, if that is known.
    pub(super) fn state(self) -> Option<PullState> {
        match self.was_merged() {
            Some(true) => Some(PullState::Merged),
            Some(false) => Some(PullState::Closed),
            None => self.open.then_some(PullState::Open),
        }
    }

    /// Returns whether the pull request was merged, if it has ended and the forge has said how.
    fn was_merged(self) -> Option<bool> {
        match self.ending? {
            Ending::Merged => Some(true),
            Ending::Closed => Some(false),
            Ending::Gone => None,
        }
    }
}

/// The columns that `read_pull` expects.
const COLUMNS: &str = "number, job, open, json_quote(ending), conflicts";

impl Store {
    /// Returns every pull request that Cordon opened in the repository with this identity.
    pub async fn own_pulls(&self, identity: &str) -> Result<Vec<OwnPull>> {
        let sql = format!("SELECT {COLUMNS} FROM own_pulls WHERE repo = ? ORDER BY number");
        let identity = identity.to_owned();
        self.read(move |transaction| rows(transaction, &sql, [identity], read_pull))
            .await
    }

    /// Returns the job that opened a pull request, if Cordon opened it.
    pub async fn opener_of(&self, pull: SubjectKey) -> Result<Option<JobId>> {
        let found = self.read(move |transaction| own(transaction, &pull.identity, pull.number));
        Ok(found.await?.map(|pull| pull.job))
    }

    /// Records where a pull request stands now, and that an issue must be reopened.
    pub async fn update_own_pull(
        &self,
        pull: OwnPull,
        was_open: bool,
        issue_to_reopen: Option<u64>,
    ) -> Result<()> {
        let OwnPull {
            number,
            job,
            open,
            ending,
            ..
        } = pull;
        let merged = pull.was_merged();
        let event = match (was_open, open) {
            (_, true) => AuditEvent::PullRequestReopened { number },
            (true, false) => AuditEvent::PullRequestClosed { number, merged },
            (false, false) => AuditEvent::PullRequestEnded { number, merged },
        };
        let ending = ending.map(|ending| ending.to_string());

        self.write(move |transaction| {
            let sql = "UPDATE own_pulls SET open = ?, ending = ? WHERE job = ? AND number = ?";
            transaction.execute(sql, params![open, ending, job, number])?;
            if let Some(issue) = issue_to_reopen {
                notices::add(transaction, job, issue, Notice::Reopen)?;
            }
            audit_log::append(transaction, Actor::Daemon, Some(job), event)
        })
        .await
    }

    /// Records whether a pull request `conflicts` with its base. `notice` says so on the forge.
    pub async fn set_conflicts(
        &self,
        pull: OwnPull,
        conflicts: bool,
        notice: Option<Notice>,
    ) -> Result<()> {
        let OwnPull { number, job, .. } = pull;
        self.write(move |transaction| {
            let sql = "UPDATE own_pulls SET conflicts = ? WHERE job = ? AND number = ?";
            transaction.execute(sql, params![conflicts, job, number])?;
            if let Some(notice) = notice {
                notices::add(transaction, job, number, notice)?;
            }

            let event = AuditEvent::PullRequestCompared { number, conflicts };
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
    let sql = "INSERT INTO own_pulls VALUES (?1, ?2, ?3, true, NULL, false)
               ON CONFLICT DO UPDATE SET job = ?3, open = true, ending = NULL";
    transaction.execute(sql, params![job.origin.repo_identity, number, job.id])?;
    Ok(())
}

/// Returns the record of one of Cordon's pull requests.
pub(super) fn own(
    transaction: &Transaction<'_>,
    identity: &str,
    number: u64,
) -> Result<Option<OwnPull>> {
    let sql = format!("SELECT {COLUMNS} FROM own_pulls WHERE repo = ? AND number = ?");
    optional_row(transaction, &sql, (identity, number), read_pull)
}

fn read_pull(row: &Row<'_>) -> rusqlite::Result<OwnPull> {
    Ok(OwnPull {
        number: row.get(0)?,
        job: row.get(1)?,
        open: row.get(2)?,
        ending: json_column(row, 3)?,
        conflicts: row.get(4)?,
    })
}
