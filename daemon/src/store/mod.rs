//! The database. One thread writes, and each public method that writes is one transaction.

mod audit;
mod jobs;
mod notices;
mod plans;
mod pulls;
mod repos;
mod reviews;
mod schema;
mod spend;
mod steps;
mod stop;

use std::{path::Path, sync::mpsc, thread};

pub use audit::{Actor, Entry, Stretch, link};
pub use jobs::Selection;
pub use notices::Pending;
pub use pulls::OwnPull;
pub use repos::{Judgement, Pauses};
use rusqlite::{Connection, Row, Transaction, TransactionBehavior, types::Type};
pub use schema::snapshot;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{oneshot, watch};

use crate::domain::{
    ids::{JobId, StepId},
    job::transition::Refusal,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no job {0}")]
    NoJob(JobId),
    #[error("there is no step {0}")]
    NoStep(StepId),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the repository has {0} jobs in the queue, which is the limit")]
    QueueFull(u32),
    #[error("the database failed: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("the database thread has stopped")]
    Stopped,
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Store {
    writer: Thread,
    reader: Thread,
    written: watch::Sender<()>,
    pub installation: String,
}

impl Store {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let writer = schema::open(file)?;
        let installation = writer.query_row("SELECT id FROM installation", [], |row| row.get(0))?;
        let reader = schema::read_only(file)?;
        Ok(Self {
            writer: Thread::spawn("store-writer", writer)?,
            reader: Thread::spawn("store-reader", reader)?,
            written: watch::Sender::new(()),
            installation,
        })
    }

    /// For a command that reads the database of a daemon, which may be running. Every write fails.
    pub fn visit(file: &Path) -> anyhow::Result<Self> {
        let connection = schema::read_only(file)?;
        let installation =
            connection.query_row("SELECT id FROM installation", [], |row| row.get(0))?;
        let reader = Thread::spawn("store-reader", connection)?;
        Ok(Self {
            writer: reader.clone(),
            reader,
            written: watch::Sender::new(()),
            installation,
        })
    }

    /// Moves all that is in the write-ahead log into the database's own file.
    pub async fn checkpoint(&self) -> Result<()> {
        self.writer
            .run(|connection| Ok(connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?))
            .await
    }

    /// Wakes after each commit. It carries nothing: readers ask the database what changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.written.subscribe()
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let written = self.written.clone();
        let transact = move |connection: &mut Connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            written.send_replace(());
            Ok(value)
        };
        self.writer.run(transact).await
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.reader
            .run(move |connection| work(&connection.transaction()?))
            .await
    }
}

type Task = Box<dyn FnOnce(&mut Connection) + Send>;

#[derive(Clone)]
struct Thread(mpsc::Sender<Task>);

impl Thread {
    fn spawn(name: &str, mut connection: Connection) -> std::io::Result<Self> {
        connection.set_prepared_statement_cache_capacity(64);
        let (sender, tasks) = mpsc::channel::<Task>();
        thread::Builder::new()
            .name(name.into())
            .spawn(move || tasks.iter().for_each(|task| task(&mut connection)))?;
        Ok(Self(sender))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        // The caller may have gone by the time that there is a result.
        let task: Task = Box::new(move |connection| drop(reply.send(work(connection))));
        self.0.send(task).map_err(|_| Error::Stopped)?;
        result.await.map_err(|_| Error::Stopped)?
    }
}

fn to_json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

/// A NULL reads as JSON's `null`.
fn json_column<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str_or_null()?.unwrap_or("null")).map_err(
        |error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()),
    )
}

fn time_column(row: &Row<'_>, column: usize) -> rusqlite::Result<jiff::Timestamp> {
    jiff::Timestamp::from_millisecond(row.get(column)?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Integer, error.into())
    })
}

/// Runs a query, and converts every row.
fn rows<T>(
    transaction: &Transaction<'_>,
    sql: &str,
    parameters: impl rusqlite::Params,
    convert: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(transaction
        .prepare_cached(sql)?
        .query_map(parameters, convert)?
        .collect::<rusqlite::Result<_>>()?)
}
