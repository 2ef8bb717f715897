//! The log of everything that happened. Each entry's hash covers all entries before it.
//!
//! An entry's sequence number is also the cursor with which clients follow changes.

use jiff::Timestamp;
use rusqlite::{Row, Transaction, params};
use serde::{Deserialize, Serialize};

use super::{
    audit_event::AuditEvent,
    database::Store,
    error::Result,
    sql::{clamped, optional_row, rows, to_json},
};
use crate::domain::ids::{Digest, JobId};

const COLUMNS: &str = "seq, job, hash, entry";
const PAGE_LENGTH: u32 = 64;
const TIMELINE_LENGTH: u32 = 200;

/// Who caused an entry.
#[derive(Clone, Debug)]
pub enum Actor {
    Daemon,
    /// Whoever called the API, with the name that the host has for that user id.
    User {
        uid: u32,
        name: Option<String>,
    },
}

/// One entry, as it is read back. An entry that was tampered with is read too, so it can be named.
#[derive(Debug, Default, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub actor: String,
    pub event: String,
    /// This and the following fields come from the row's columns, whatever its JSON says.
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

/// Which entries to read.
pub struct AuditPage {
    /// The page starts next to this sequence number. Without a number it starts at an end.
    pub from: Option<u64>,
    /// The page runs from newer entries to older ones.
    pub backward: bool,
    /// Only the entries about this job are read.
    pub job: Option<JobId>,
}

#[derive(Serialize)]
struct NewEntry {
    seq: u64,
    at: Timestamp,
    actor: String,
    job: Option<JobId>,
    #[serde(flatten)]
    event: AuditEvent,
}

impl Actor {
    /// Returns the actor as the log spells it, such as `ana (uid 1000)`.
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

impl Store {
    /// Adds an entry for something that changes nothing else in the database.
    pub async fn audit(&self, actor: Actor, job: Option<JobId>, event: AuditEvent) -> Result<()> {
        self.write(move |transaction| append(transaction, actor, job, event))
            .await
    }

    /// Returns the last entry's sequence number and hash. An empty log gives 0 and an empty hash.
    pub async fn head(&self) -> Result<(u64, String)> {
        self.read(head).await
    }

    /// Returns the last entry's sequence number, or 0 for an empty log.
    pub async fn cursor(&self) -> Result<u64> {
        let (seq, _) = self.head().await?;
        Ok(seq)
    }

    /// Returns one page of the entries that follow `cursor`, oldest first.
    pub async fn entries_after(&self, cursor: u64) -> Result<Vec<Entry>> {
        self.entries(AuditPage {
            from: Some(cursor),
            backward: false,
            job: None,
        })
        .await
    }

    /// Returns one page of entries. An empty page means that there are no more.
    pub async fn entries(&self, page: AuditPage) -> Result<Vec<Entry>> {
        let (side, order, end) = if page.backward {
            ("<", "DESC", i64::MAX)
        } else {
            (">", "ASC", i64::MIN)
        };
        let of_the_job = if page.job.is_some() {
            "job = ?2"
        } else {
            "?2 IS NULL"
        };
        let sql = format!(
            "SELECT {COLUMNS} FROM audit WHERE seq {side} ?1 AND {of_the_job}
             ORDER BY seq {order} LIMIT {PAGE_LENGTH}"
        );

        let values = (page.from.map_or(end, clamped), page.job.map(clamped));
        self.read(move |transaction| rows(transaction, &sql, values, read_entry))
            .await
    }

    /// Returns a job's latest entries, oldest first.
    pub async fn timeline(&self, job: JobId) -> Result<Vec<Entry>> {
        let latest = "SELECT * FROM audit WHERE job = ? ORDER BY seq DESC LIMIT ?";
        let sql = format!("SELECT {COLUMNS} FROM ({latest}) ORDER BY seq");
        self.read(move |transaction| rows(transaction, &sql, (job, TIMELINE_LENGTH), read_entry))
            .await
    }
}

/// Returns the hash of `entry`, given the hash of the entry before it.
pub fn chain_hash(previous: &str, entry: &str) -> Digest {
    Digest::of(format!("{previous}\n{entry}"))
}

/// Adds an entry, in the transaction of the change that the entry describes.
pub(super) fn append(
    transaction: &Transaction<'_>,
    actor: Actor,
    job: Option<JobId>,
    event: AuditEvent,
) -> Result<()> {
    let (last, previous_hash) = head(transaction)?;
    let seq = last + 1;
    let entry = to_json(&NewEntry {
        seq,
        at: Timestamp::now(),
        actor: actor.name(),
        job,
        event,
    })?;
    let hash = chain_hash(&previous_hash, &entry);

    transaction
        .prepare_cached("INSERT INTO audit (seq, job, entry, hash) VALUES (?, ?, ?, ?)")?
        .execute(params![seq, job, entry, hash.as_str()])?;
    Ok(())
}

/// Does what [`Store::head`] does, within a transaction.
pub(super) fn head(transaction: &Transaction<'_>) -> Result<(u64, String)> {
    let sql = "SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1";
    let last = optional_row(transaction, sql, [], |row| row.try_into())?;
    Ok(last.unwrap_or_default())
}

fn read_entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let json = String::from_utf8_lossy(row.get_ref(3)?.as_bytes()?).into_owned();
    let from_json = serde_json::from_str(&json).unwrap_or_default();
    Ok(Entry {
        seq: row.get::<_, i64>(0)?.try_into().unwrap_or(0),
        job: row.get(1).unwrap_or(Some(0)),
        hash: row.get(2)?,
        json,
        ..from_json
    })
}
