//! The connections to SQLite, and the threads that own them.

use std::{io, path::Path, sync::mpsc, thread};

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::{oneshot, watch};

use super::{
    error::{Error, Result},
    schema,
};

/// A handle to the database. Its clones share the same connections.
#[derive(Clone)]
pub struct Store {
    writer: Thread,
    reader: Thread,
    written: watch::Sender<()>,
    /// The random id of this state directory. It is in container labels and in posted markers.
    pub installation: String,
}

impl Store {
    /// Opens the database for a daemon. It is created or migrated if it needs to be.
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let writer = schema::open(file)?;
        let installation = read_installation(&writer)?;
        let reader = schema::read_only(file)?;
        Ok(Self {
            writer: Thread::spawn("store-writer", writer)?,
            reader: Thread::spawn("store-reader", reader)?,
            written: watch::Sender::new(()),
            installation,
        })
    }

    /// Opens the database for a command that only reads. A daemon may be using it meanwhile.
    ///
    /// Every write fails.
    pub fn offline(file: &Path) -> anyhow::Result<Self> {
        let connection = schema::read_only(file)?;
        let installation = read_installation(&connection)?;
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
        let sql = "PRAGMA wal_checkpoint(PASSIVE)";
        self.writer
            .run(|connection| Ok(connection.execute_batch(sql)?))
            .await
    }

    /// Returns a channel that wakes after each commit. To learn what changed, ask the store.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.written.subscribe()
    }

    /// Runs `work` as one transaction. It runs to its end even if the caller is cancelled.
    pub(super) async fn write<T: Send + 'static>(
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

    /// Runs `work` on the database as it is at one moment. A write does not hold it up.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.reader
            .run(move |connection| work(&connection.transaction()?))
            .await
    }
}

fn read_installation(connection: &Connection) -> rusqlite::Result<String> {
    connection.query_row("SELECT id FROM installation", [], |row| row.get(0))
}

type Work = Box<dyn FnOnce(&mut Connection) + Send>;

/// A thread that owns one connection, and does what it is sent in order.
#[derive(Clone)]
struct Thread(mpsc::Sender<Work>);

impl Thread {
    fn spawn(name: &str, mut connection: Connection) -> io::Result<Self> {
        connection.set_prepared_statement_cache_capacity(64);

        let (sender, receiver) = mpsc::channel::<Work>();
        thread::Builder::new().name(name.into()).spawn(move || {
            for work in receiver {
                work(&mut connection);
            }
        })?;
        Ok(Self(sender))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let work: Work = Box::new(move |connection| {
            // The caller may have gone by the time that there is a result.
            reply.send(work(connection)).ok();
        });

        self.0.send(work).map_err(|_| Error::Stopped)?;
        result.await.map_err(|_| Error::Stopped)?
    }
}
