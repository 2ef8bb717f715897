//! The hash-chained log of everything that happened. Its sequence number is the clients' cursor.

use jiff::Timestamp;
use rusqlite::{Row, Transaction, params};
use serde::{Deserialize, Serialize};

use super::{Result, Store, rows, to_json};
use crate::domain::ids::{Digest, JobId};

const COLUMNS: &str = "seq, job, hash, entry";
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

#[derive(Debug, Default, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub actor: String,
    pub event: String,
    /// These are the row's own, whatever its JSON says.
    #[serde(skip)]
    pub seq: u64,
    #[serde(skip)]
    pub job: Option<JobId>,
    #[serde(skip)]
    pub hash: String,
    /// The entry as it was hashed.
    #[serde(skip)]
    pub json: String,
}

/// A page of the log starts next to `from`, or at an end.
pub struct Stretch {
    pub from: Option<u64>,
    pub backward: bool,
    pub job: Option<JobId>,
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
            Self::User {
                uid,
                name: Some(name),
            } => format!("{name} (uid {uid})"),
        }
    }
}

pub fn link(previous: &str, entry: &str) -> Digest {
    Digest::of(format!("{previous}\n{entry}"))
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
    let entry = to_json(&NewEntry {
        seq,
        at: Timestamp::now(),
        actor: actor.name(),
        job,
        event,
    })?;
    let hash = link(&previous, &entry);
    transaction
        .prepare_cached("INSERT INTO audit (seq, job, entry, hash) VALUES (?, ?, ?, ?)")?
        .execute(params![seq, job, entry, hash.as_str()])?;
    Ok(())
}

/// The last entry's number and hash. Before the first, 0 and nothing.
pub(super) fn head(transaction: &Transaction<'_>) -> Result<(u64, String)> {
    let sql = "SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1";
    Ok(rows(transaction, sql, [], |row| row.try_into())?
        .pop()
        .unwrap_or_default())
}

impl Store {
    /// For what happens to the daemon as a whole.
    pub async fn note(&self, actor: Actor, event: serde_json::Value) -> Result<()> {
        self.write(move |transaction| append(transaction, actor, None, event))
            .await
    }

    pub async fn head(&self) -> Result<(u64, String)> {
        self.read(head).await
    }

    pub async fn cursor(&self) -> Result<u64> {
        Ok(self.head().await?.0)
    }

    pub async fn entries_after(&self, cursor: u64) -> Result<Vec<Entry>> {
        self.entries(Stretch {
            from: Some(cursor),
            backward: false,
            job: None,
        })
        .await
    }

    pub async fn entries(
        &self,
        Stretch {
            from,
            backward,
            job,
        }: Stretch,
    ) -> Result<Vec<Entry>> {
        let key = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
        let (side, order, end) = if backward {
            ("<", "DESC", i64::MAX)
        } else {
            (">", "ASC", i64::MIN)
        };
        let among = if job.is_some() {
            "job = ?2"
        } else {
            "?2 IS NULL"
        };
        let sql = format!(
            "SELECT {COLUMNS} FROM audit WHERE seq {side} ?1 AND {among} ORDER BY seq {order} LIMIT {PAGE}"
        );
        self.read(move |transaction| {
            rows(
                transaction,
                &sql,
                params![from.map_or(end, key), job.map(key)],
                entry,
            )
        })
        .await
    }

    /// A job's latest entries, oldest first.
    pub async fn timeline(&self, job: JobId) -> Result<Vec<Entry>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM (SELECT * FROM audit WHERE job = ? ORDER BY seq DESC LIMIT ?) ORDER BY seq"
        );
        self.read(move |transaction| rows(transaction, &sql, params![job, TIMELINE], entry))
            .await
    }
}

/// An entry that was tampered with is still returned, so that it can be named.
fn entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let json = String::from_utf8_lossy(row.get_ref(3)?.as_bytes()?).into_owned();
    let said = serde_json::from_str(&json).unwrap_or_default();
    Ok(Entry {
        seq: row.get::<_, i64>(0)?.try_into().unwrap_or(0),
        job: row.get(1).unwrap_or(Some(0)),
        hash: row.get(2)?,
        json,
        ..said
    })
}
