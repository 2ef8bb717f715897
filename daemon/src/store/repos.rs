//! What is remembered about a repository, apart from its jobs.

use rusqlite::{Row, params};

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::Result,
    job_rows::SubjectKey,
    sql::{optional_row, rows},
};
use crate::domain::ids::JobId;

/// In the table of pauses, this name stands for every repository.
const WHOLE_QUEUE: &str = "";

/// What became of a labelling or a command. Each is judged once.
#[derive(Clone)]
pub enum Judgement {
    /// This job does what was asked.
    Taken(JobId),
    /// No job does. The text says why.
    Refused(String),
}

/// What an operator has paused.
pub struct Pauses(Vec<String>);

impl Pauses {
    /// Returns true if no repository may start a run.
    pub fn whole_queue(&self) -> bool {
        self.has(WHOLE_QUEUE)
    }

    /// Returns true if this repository is paused by its own name.
    pub fn has(&self, repo: &str) -> bool {
        self.0
            .iter()
            .any(|paused| paused.eq_ignore_ascii_case(repo))
    }
}

impl Store {
    /// Returns what became of a labelling, or `None` if it has not been judged yet.
    pub async fn judgement(&self, issue: SubjectKey, labelling: u64) -> Result<Option<Judgement>> {
        let sql = "SELECT job, refusal FROM labellings WHERE repo = ? AND number = ? AND event = ?";
        let values = (issue.identity, issue.number, labelling);
        self.read(move |transaction| optional_row(transaction, sql, values, read_judgement))
            .await
    }

    /// Records that a labelling gives no job, and why.
    pub async fn refuse_labelling(
        &self,
        issue: SubjectKey,
        labelling: u64,
        why: String,
    ) -> Result<()> {
        let SubjectKey {
            repo,
            identity,
            number,
        } = issue;
        self.write(move |transaction| {
            let sql = "INSERT INTO labellings (repo, number, event, refusal) VALUES (?, ?, ?, ?)";
            transaction.execute(sql, params![identity, number, labelling, why])?;

            let event = AuditEvent::LabelNotTaken {
                repo,
                number,
                labelling,
                why,
            };
            audit_log::append(transaction, Actor::Daemon, None, event)
        })
        .await
    }

    /// Returns the identity of the repository that a name in the config stood for until now.
    pub async fn identity(&self, repo: &str) -> Result<Option<String>> {
        let sql = "SELECT identity FROM repos WHERE name = ?";
        let repo = repo.to_owned();
        self.read(move |transaction| optional_row(transaction, sql, [repo], |row| row.get(0)))
            .await
    }

    /// Records which repository a name in the config stands for.
    pub async fn set_identity(&self, repo: &str, identity: &str) -> Result<()> {
        let repo = repo.to_owned();
        let identity = identity.to_owned();
        self.write(move |transaction| {
            transaction.execute("REPLACE INTO repos VALUES (?, ?)", [&repo, &identity])?;

            let event = AuditEvent::RepoIdentified { repo, identity };
            audit_log::append(transaction, Actor::Daemon, None, event)
        })
        .await
    }

    /// Returns all pauses that are in force.
    pub async fn pauses(&self) -> Result<Pauses> {
        let sql = "SELECT repo FROM pauses";
        self.read(|transaction| rows(transaction, sql, [], |row| row.get(0)).map(Pauses))
            .await
    }

    /// Pauses or resumes a repository. With no repository, it pauses or resumes the whole queue.
    pub async fn set_paused(&self, actor: Actor, repo: Option<String>, paused: bool) -> Result<()> {
        let name = repo.clone().unwrap_or(WHOLE_QUEUE.into());
        let (sql, event) = if paused {
            (
                "INSERT OR IGNORE INTO pauses VALUES (?)",
                AuditEvent::Paused { repo },
            )
        } else {
            (
                "DELETE FROM pauses WHERE repo = ?",
                AuditEvent::Resumed { repo },
            )
        };

        self.write(move |transaction| {
            let changed_rows = transaction.execute(sql, [name])?;
            if changed_rows > 0 {
                audit_log::append(transaction, actor, None, event)?;
            }
            Ok(())
        })
        .await
    }
}

/// Converts a row that starts with the columns `job` and `refusal`.
pub(super) fn read_judgement(row: &Row<'_>) -> rusqlite::Result<Judgement> {
    match row.get(0)? {
        Some(job) => Ok(Judgement::Taken(job)),
        None => row.get(1).map(Judgement::Refused),
    }
}
