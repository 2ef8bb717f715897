//! What is remembered about a repository, apart from its jobs.

use rusqlite::params;
use serde_json::json;

use super::{Actor, Result, Store, audit, rows};
use crate::domain::ids::JobId;

const WHOLE_QUEUE: &str = "";

/// What became of a labelling or a command.
#[derive(Clone)]
pub enum Judgement {
    Taken(JobId),
    Refused(String),
}

pub struct Pauses(Vec<String>);

impl Pauses {
    pub fn whole_queue(&self) -> bool {
        self.names(WHOLE_QUEUE)
    }

    pub fn names(&self, repo: &str) -> bool {
        self.0
            .iter()
            .any(|paused| paused.eq_ignore_ascii_case(repo))
    }
}

impl Store {
    pub async fn judgement(
        &self,
        identity: &str,
        number: u64,
        labelling: u64,
    ) -> Result<Option<Judgement>> {
        let identity = identity.to_owned();
        self.read(move |transaction| {
            let sql =
                "SELECT job, refusal FROM labellings WHERE repo = ? AND number = ? AND event = ?";
            Ok(rows(
                transaction,
                sql,
                params![identity, number, labelling],
                judgement,
            )?
            .pop())
        })
        .await
    }

    pub async fn refuse_labelling(
        &self,
        repo: &str,
        identity: &str,
        number: u64,
        labelling: u64,
        why: &str,
    ) -> Result<()> {
        let event = json!({
            "event": "not_taken", "repo": repo, "number": number, "labelling": labelling, "why": why,
        });
        let (identity, why) = (identity.to_owned(), why.to_owned());
        self.write(move |transaction| {
            transaction.execute(
                "INSERT INTO labellings (repo, number, event, refusal) VALUES (?, ?, ?, ?)",
                params![identity, number, labelling, why],
            )?;
            audit::append(transaction, Actor::Daemon, None, event)
        })
        .await
    }

    pub async fn identity(&self, repo: &str) -> Result<Option<String>> {
        let (sql, repo) = ("SELECT identity FROM repos WHERE name = ?", repo.to_owned());
        self.read(move |transaction| Ok(rows(transaction, sql, [repo], |row| row.get(0))?.pop()))
            .await
    }

    pub async fn set_identity(&self, repo: &str, identity: &str) -> Result<()> {
        let (repo, identity) = (repo.to_owned(), identity.to_owned());
        self.write(move |transaction| {
            transaction.execute("REPLACE INTO repos VALUES (?, ?)", [&repo, &identity])?;
            let event = json!({ "event": "repo_identified", "repo": repo, "identity": identity });
            audit::append(transaction, Actor::Daemon, None, event)
        })
        .await
    }

    pub async fn pauses(&self) -> Result<Pauses> {
        self.read(|transaction| {
            rows(transaction, "SELECT repo FROM pauses", [], |row| row.get(0)).map(Pauses)
        })
        .await
    }

    /// Without a repository, this is about the whole queue.
    pub async fn set_paused(&self, actor: Actor, repo: Option<String>, paused: bool) -> Result<()> {
        self.write(move |transaction| {
            let (sql, event) = match paused {
                true => ("INSERT OR IGNORE INTO pauses VALUES (?)", "paused"),
                false => ("DELETE FROM pauses WHERE repo = ?", "resumed"),
            };
            if transaction.execute(sql, [repo.as_deref().unwrap_or(WHOLE_QUEUE)])? > 0 {
                audit::append(
                    transaction,
                    actor,
                    None,
                    json!({ "event": event, "repo": repo }),
                )?;
            }
            Ok(())
        })
        .await
    }
}

/// From a row that starts with a job and a refusal.
pub(super) fn judgement(row: &rusqlite::Row<'_>) -> rusqlite::Result<Judgement> {
    match row.get(0)? {
        Some(job) => Ok(Judgement::Taken(job)),
        None => row.get(1).map(Judgement::Refused),
    }
}
