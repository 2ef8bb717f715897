//! The hash-chained log of everything that happened. Its sequence number is the clients' cursor.

use jiff::Timestamp;
use rusqlite::{Row, Transaction, params};
use serde::{Deserialize, Serialize};

use super::{Result, Store, json_column, rows, to_json};
use crate::domain::ids::{Digest, JobId};

const PAGE: u32 = 64;
const TIMELINE: u32 = 200;

#[derive(Clone, Debug)]
pub enum Actor {
    Daemon,
    /// Whoever called the API, with the name that the host has for that id.
    User {
        uid: u32,
        name: Option<String>,
    },
}

#[derive(Debug, Deserialize)]
pub struct Entry {
    pub seq: u64,
    pub at: Timestamp,
    pub actor: String,
    pub job: Option<JobId>,
    pub event: String,
    /// The entry as it was hashed.
    #[serde(skip)]
    pub json: String,
}

#[derive(Serialize)]
struct NewEntry<E> {
    seq: u64,
    at: Timestamp,
    actor: String,
    job: Option<JobId>,
    #[serde(flatten)]
    event: E,
}

impl Actor {
    pub fn name(&self) -> String {
        match self {
            Self::Daemon => "daemon".into(),
            Self::User { uid, name: None } => format!("uid {uid}"),
            Self::User { uid, name: Some(name) } => format!("{name} (uid {uid})"),
        }
    }
}

/// `event` must serialise as an object with an `event` field.
pub(super) fn append(
    transaction: &Transaction<'_>,
    actor: Actor,
    job: Option<JobId>,
    event: impl Serialize,
) -> Result<()> {
    let (last, previous) = head(transaction)?;
    let seq = last + 1;
    let entry = to_json(&NewEntry { seq, at: Timestamp::now(), actor: actor.name(), job, event })?;
    let hash = Digest::of(format!("{previous}\n{entry}"));
    transaction
        .prepare_cached("INSERT INTO audit (seq, job, entry, hash) VALUES (?, ?, ?, ?)")?
        .execute(params![seq, job, entry, hash.as_str()])?;
    Ok(())
}

/// The last entry's number and hash. Before the first, 0 and nothing.
pub(super) fn head(transaction: &Transaction<'_>) -> Result<(u64, String)> {
    let sql = "SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1";
    Ok(rows(transaction, sql, [], |row| row.try_into())?.pop().unwrap_or_default())
}

impl Store {
    pub async fn cursor(&self) -> Result<u64> {
        self.read(|transaction| Ok(head(transaction)?.0)).await
    }

    /// The next page of entries.
    pub async fn entries_after(&self, cursor: u64) -> Result<Vec<Entry>> {
        let sql = "SELECT entry FROM audit WHERE seq > ? ORDER BY seq LIMIT ?";
        self.read(move |transaction| rows(transaction, sql, params![cursor, PAGE], entry)).await
    }

    /// A job's latest entries, oldest first.
    pub async fn timeline(&self, job: JobId) -> Result<Vec<Entry>> {
        let sql =
            "SELECT entry FROM (SELECT * FROM audit WHERE job = ? ORDER BY seq DESC LIMIT ?) ORDER BY seq";
        self.read(move |transaction| rows(transaction, sql, params![job, TIMELINE], entry)).await
    }
}

fn entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    Ok(Entry { json: row.get(0)?, ..json_column(row, 0)? })
}
