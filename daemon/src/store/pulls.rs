//! The pull requests that Cordon opened, and the commands that people gave on any.

use std::collections::HashMap;

use rusqlite::{Transaction, params};
use serde_json::json;

use super::{Actor, Judgement, Result, Store, audit, notices, repos::judgement, rows};
use crate::domain::{
    ids::JobId,
    job::{Job, notice::Notice},
};

#[derive(Clone, Copy)]
pub struct OwnPull {
    pub number: u64,
    pub job: JobId,
    /// As the last poll found it.
    pub open: bool,
}

impl Store {
    pub async fn own_pulls(&self, identity: &str) -> Result<Vec<OwnPull>> {
        let (sql, identity) = (
            "SELECT number, job, open FROM own_pulls WHERE repo = ? ORDER BY number",
            identity.to_owned(),
        );
        self.read(move |transaction| {
            rows(transaction, sql, [identity], |row| {
                Ok(OwnPull {
                    number: row.get(0)?,
                    job: row.get(1)?,
                    open: row.get(2)?,
                })
            })
        })
        .await
    }

    /// `reopens` is the issue that is to be reopened because of it.
    pub async fn update_own_pull(&self, pull: OwnPull, reopens: Option<u64>) -> Result<()> {
        self.write(move |transaction| {
            transaction.execute(
                "UPDATE own_pulls SET open = ? WHERE job = ? AND number = ?",
                params![pull.open, pull.job, pull.number],
            )?;
            reopens.map_or(Ok(()), |issue| {
                notices::add(transaction, pull.job, issue, Notice::Reopen)
            })?;
            let event = if pull.open {
                "pull_request_reopened"
            } else {
                "pull_request_closed"
            };
            audit::append(
                transaction,
                Actor::Daemon,
                Some(pull.job),
                json!({ "event": event, "number": pull.number }),
            )
        })
        .await
    }

    /// By key.
    pub async fn judged_commands(
        &self,
        identity: &str,
        number: u64,
    ) -> Result<HashMap<String, Judgement>> {
        let (sql, identity) = (
            "SELECT job, refusal, key FROM commands WHERE repo = ? AND number = ?",
            identity.to_owned(),
        );
        self.read(move |transaction| {
            Ok(rows(transaction, sql, params![identity, number], |row| {
                Ok((row.get(2)?, judgement(row)?))
            })?
            .into_iter()
            .collect())
        })
        .await
    }

    /// For commands that make no job of their own.
    pub async fn judge_commands(
        &self,
        (repo, identity, number): (&str, &str, u64),
        keys: Vec<String>,
        judgement: Judgement,
        notice: Option<(JobId, Notice)>,
    ) -> Result<()> {
        let (event, job, why) = match judgement {
            Judgement::Taken(job) => ("asked_again", Some(job), None),
            Judgement::Refused(why) => ("not_taken", None, Some(why)),
        };
        let event =
            json!({ "event": event, "repo": repo, "number": number, "commands": keys, "why": why });
        let identity = identity.to_owned();
        self.write(move |transaction| {
            for key in keys {
                transaction.execute(
                    "INSERT INTO commands VALUES (?, ?, ?, ?, ?)",
                    params![identity, number, key, job, why],
                )?;
            }
            notice.map_or(Ok(()), |(job, notice)| {
                notices::add(transaction, job, number, notice)
            })?;
            audit::append(transaction, Actor::Daemon, job, event)
        })
        .await
    }
}

pub(super) fn take_commands(transaction: &Transaction<'_>, job: &Job) -> Result<()> {
    let origin = &job.origin;
    for key in &origin.commands {
        transaction.execute(
            "INSERT INTO commands VALUES (?, ?, ?, ?, NULL)",
            params![origin.repo_identity, origin.number(), key, job.id],
        )?;
    }
    Ok(())
}

pub(super) fn add_own(transaction: &Transaction<'_>, job: &Job, number: u64) -> Result<()> {
    transaction.execute(
        "REPLACE INTO own_pulls VALUES (?, ?, ?, true)",
        params![job.origin.repo_identity, number, job.id],
    )?;
    Ok(())
}
