//! A step's log file. It keeps the head and the tail of whatever a worker prints.

use std::{
    collections::{HashSet, VecDeque},
    io,
    path::PathBuf,
};

use tokio::{fs::File, io::AsyncWriteExt, sync::watch};

use crate::{
    domain::{
        ids::{Digest, StepId},
        sandbox::Harness,
    },
    harness::events::Narrator,
    os::files::blocking,
    state::layout::Layout,
};

const HEAD: u64 = 32 << 20;
const TAIL: usize = 1 << 20;

pub struct Log {
    path: PathBuf,
    file: File,
    /// For a harness that prints events: the readable log that is made of `file`.
    story: Option<(Narrator, File)>,
    /// The length of the file. Up to `HEAD`, it is also an offset into the worker's output.
    length: u64,
    /// Output that came after the head, of which `tail` is the end.
    overflow: u64,
    tail: VecDeque<u8>,
    finished: bool,
    step: StepId,
    open_logs: watch::Sender<HashSet<StepId>>,
}

impl Log {
    pub async fn open(
        layout: &Layout,
        step: StepId,
        harness: Harness,
        open_logs: &watch::Sender<HashSet<StepId>>,
    ) -> io::Result<Self> {
        let append =
            async |path: PathBuf| File::options().append(true).create(true).open(path).await;
        let (path, story) = match Narrator::of(harness) {
            Some(narrator) => (
                layout.raw_log(step),
                Some((narrator, append(layout.log(step)).await?)),
            ),
            None => (layout.log(step), None),
        };
        let file = append(path.clone()).await?;
        let length = file.metadata().await?.len();
        open_logs.send_modify(|steps| steps.extend([step]));
        Ok(Self {
            path,
            file,
            story,
            length,
            overflow: 0,
            tail: VecDeque::new(),
            finished: false,
            step,
            open_logs: open_logs.clone(),
        })
    }

    pub fn cursor(&self) -> u64 {
        self.length
    }

    /// Notes that the output before `offset` will never come.
    pub fn skip_to(&mut self, offset: u64) {
        self.overflow = offset.saturating_sub(self.length);
    }

    pub async fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let room = if self.overflow == 0 {
            HEAD.saturating_sub(self.length)
        } else {
            0
        };
        let (head, rest) = bytes.split_at(bytes.len().min(room as usize));
        self.overflow = self.overflow.saturating_add(rest.len() as u64);
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        self.write(head).await
    }

    /// Notes that no more output will come.
    pub async fn finish(&mut self) -> io::Result<()> {
        self.finished = true;
        let tail = Vec::from(std::mem::take(&mut self.tail));
        let dropped = std::mem::take(&mut self.overflow) - tail.len() as u64;
        // An earlier daemon got this far.
        if self.length > HEAD {
            return Ok(());
        }
        let notice = if dropped > 0 {
            format!("\n[cordon: {dropped} bytes of this log were dropped]\n")
        } else {
            String::new()
        };
        self.write(&[notice.as_bytes(), &tail].concat()).await
    }

    /// `after_a_gap` says that for a time no daemon was reading.
    pub async fn close(mut self, after_a_gap: bool) -> io::Result<Digest> {
        if !self.finished {
            self.finish().await?;
            if after_a_gap {
                self.write(
                    b"\n[cordon: what was printed while the daemon was away may be missing]\n",
                )
                .await?;
            }
        }
        if let Some((narrator, file)) = &mut self.story {
            file.write_all(&narrator.rest()).await?;
            file.flush().await?;
        }
        self.file.sync_data().await?;
        let path = self.path.clone();
        blocking(move || Digest::of_reader(std::fs::File::open(path)?)).await
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !bytes.is_empty() {
            self.file.write_all(bytes).await?;
            self.file.flush().await?;
            if let Some((narrator, file)) = &mut self.story {
                file.write_all(&narrator.push(bytes)).await?;
                file.flush().await?;
            }
            self.length += bytes.len() as u64;
            self.open_logs.send_modify(|_| {});
        }
        Ok(())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.open_logs
            .send_modify(|steps| steps.retain(|step| *step != self.step));
    }
}
