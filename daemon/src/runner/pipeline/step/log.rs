//! A step's log file. It keeps the head and the tail of whatever a worker prints.

use std::{collections::VecDeque, io, mem::take, path::PathBuf};

use tokio::{fs::File, io::AsyncWriteExt};

use crate::{
    domain::{
        ids::{Digest, StepId},
        sandbox::{Harness, ServiceName},
    },
    harness::events::Narrator,
    os::files::blocking,
    runner::shared::{OpenLog, Shared},
};

const HEAD_BYTES: u64 = 32 << 20;
const TAIL_BYTES: usize = 1 << 20;

/// Writes one step's output to disk. Readers are woken after each write.
pub struct Log {
    path: PathBuf,
    file: File,
    /// A preset prints events. For a preset, this makes a second, readable log of those events.
    readable: Option<(Narrator, File)>,
    /// The length of `file`. Up to `HEAD_BYTES`, it is also an offset into the worker's output.
    length: u64,
    /// The number of bytes that came after the head. `tail` holds the last of them.
    overflow: u64,
    tail: VecDeque<u8>,
    is_finished: bool,
    registration: OpenLog,
}

impl Log {
    /// Opens the step's log, to go on after whatever an earlier daemon wrote.
    pub async fn open(shared: &Shared, step: StepId, harness: Harness) -> io::Result<Self> {
        let layout = &shared.layout;
        let (path, readable) = match Narrator::of(harness) {
            Some(narrator) => {
                let readable = open_to_append(layout.log(step)).await?;
                (layout.raw_log(step), Some((narrator, readable)))
            }
            None => (layout.log(step), None),
        };

        Self::at(path, readable, shared.open_logs.open(step)).await
    }

    /// Opens the log of one of the step's services, in the same way.
    pub async fn of_service(shared: &Shared, step: StepId, name: &ServiceName) -> io::Result<Self> {
        let path = shared.layout.service_log(step, name);
        Self::at(path, None, shared.open_logs.beside_a_step()).await
    }

    async fn at(
        path: PathBuf,
        readable: Option<(Narrator, File)>,
        registration: OpenLog,
    ) -> io::Result<Self> {
        let file = open_to_append(path.clone()).await?;
        Ok(Self {
            length: file.metadata().await?.len(),
            path,
            file,
            readable,
            overflow: 0,
            tail: VecDeque::new(),
            is_finished: false,
            registration,
        })
    }

    /// Returns the offset in the worker's output that the log continues from.
    pub fn cursor(&self) -> u64 {
        self.length
    }

    /// Records that the output before `offset` will never come.
    pub fn skip_to(&mut self, offset: u64) {
        self.overflow = offset.saturating_sub(self.length);
    }

    /// Adds output. What no longer fits into the head is kept in memory, as part of the tail.
    pub async fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let room = if self.overflow == 0 {
            HEAD_BYTES.saturating_sub(self.length)
        } else {
            0
        };
        let (head, rest) = bytes.split_at(bytes.len().min(room as usize));

        self.overflow = self.overflow.saturating_add(rest.len() as u64);
        self.tail.extend(rest);
        self.tail
            .drain(..self.tail.len().saturating_sub(TAIL_BYTES));

        self.write(head).await
    }

    /// Writes the tail, since no more output will come.
    pub async fn finish(&mut self) -> io::Result<()> {
        self.is_finished = true;
        let tail = Vec::from(take(&mut self.tail));
        let dropped = take(&mut self.overflow) - tail.len() as u64;

        // An earlier daemon has written the tail already.
        if self.length > HEAD_BYTES {
            return Ok(());
        }

        let notice = match dropped {
            0 => String::new(),
            _ => format!("\n[cordon: {dropped} bytes of this log were dropped]\n"),
        };
        self.write(&[notice.as_bytes(), &tail].concat()).await
    }

    /// Syncs the log, and returns its digest. `is_adopted` says that for a time nobody was reading.
    pub async fn close(mut self, is_adopted: bool) -> io::Result<Digest> {
        if !self.is_finished {
            self.finish().await?;
            if is_adopted {
                let notice = "what was printed while the daemon was away may be missing";
                self.write(format!("\n[cordon: {notice}]\n").as_bytes())
                    .await?;
            }
        }
        if let Some((narrator, file)) = &mut self.readable {
            file.write_all(&narrator.flush()).await?;
            file.flush().await?;
        }

        self.file.sync_data().await?;
        let path = self.path.clone();
        blocking(move || Digest::of_reader(std::fs::File::open(path)?)).await
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }

        self.file.write_all(bytes).await?;
        self.file.flush().await?;
        if let Some((narrator, file)) = &mut self.readable {
            file.write_all(&narrator.push(bytes)).await?;
            file.flush().await?;
        }

        self.length += bytes.len() as u64;
        self.registration.wake_readers();
        Ok(())
    }
}

async fn open_to_append(path: PathBuf) -> io::Result<File> {
    File::options().append(true).create(true).open(path).await
}
