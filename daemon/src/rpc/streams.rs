//! Streams that resume from a cursor. Each reads the database or a file at its client's own pace,
//! so a slow client holds nothing up and misses nothing.

use std::{
    io::{self, SeekFrom},
    ops::Range,
    path::Path,
    sync::Arc,
};

use cordon_proto::v1;
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncSeekExt},
    sync::mpsc,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::views;
use crate::{
    domain::{
        ids::{Digest, RunId},
        job::State,
        sandbox::Harness,
    },
    layout::PATCH_FILE,
    runner::Runner,
};

const CHUNK: u64 = 64 << 10;

pub type Stream<T> = ReceiverStream<Result<T, Status>>;

pub fn changes(runner: Arc<Runner>, mut cursor: u64) -> Stream<v1::Change> {
    produce(|sink| async move {
        let mut written = runner.store.changes();
        loop {
            let entries = runner.store.entries_after(cursor.min(i64::MAX as u64)).await?;
            if entries.is_empty() && written.changed().await.is_err() {
                return Ok(());
            }
            for entry in entries {
                cursor = entry.seq;
                let job = match entry.job {
                    Some(id) => Some(views::job(&runner, runner.store.job(id).await?).await?),
                    None => None,
                };
                sink.send(v1::Change { entry: Some(entry.into()), job }).await?;
            }
        }
    })
}

pub async fn log(runner: Arc<Runner>, request: v1::ReadLogRequest) -> Result<Stream<v1::Chunk>, Status> {
    let latest = runner.store.job(request.job).await?.run();
    let run = RunId { number: request.run.unwrap_or(latest.number), ..latest };
    if !(1..=latest.number).contains(&run.number) {
        let known = match latest.number {
            0 => "It has not run yet.".into(),
            latest => format!("Its latest is run {latest}."),
        };
        return Err(Status::not_found(format!("job {} has no such run\n{known}", run.job)));
    }
    let path = match runner.store.step(run.agent()).await?.0.harness {
        _ if request.evidence => runner.layout.evidence(run.agent()),
        harness if request.raw && harness != Harness::Custom => runner.layout.raw_log(run.agent()),
        _ => runner.layout.log(run.agent()),
    };
    Ok(produce(|sink| async move {
        let (mut written, mut open_logs) = (runner.store.changes(), runner.open_logs.subscribe());
        let length = tokio::fs::metadata(&path).await.map_or(0, |metadata| metadata.len());
        let mut offset = request.offset.max(request.tail.map_or(0, |tail| length.saturating_sub(tail)));
        loop {
            // Asked before reading, so that the last bytes are not missed.
            let growing = request.follow && !request.evidence && {
                let job = runner.store.job(run.job).await?;
                let unfinished =
                    job.run() == run && matches!(job.progress.state, State::Preparing | State::Running);
                open_logs.borrow_and_update().contains(&run) || unfinished
            };
            // A run that never started has no log.
            if path.exists() {
                offset = send_file(&sink, &path, offset..u64::MAX, 0).await?;
            }
            if !growing {
                return Ok(());
            }
            tokio::select! {
                _ = written.changed() => {}
                _ = open_logs.changed() => {}
            }
        }
    }))
}

pub async fn diff(runner: &Runner, request: v1::ReadDiffRequest) -> Result<Stream<v1::Chunk>, Status> {
    let digest =
        Digest::try_from(request.plan).map_err(|error| Status::invalid_argument(error.to_string()))?;
    let changes = runner
        .store
        .changes_of(digest.clone())
        .await?
        .ok_or_else(|| Status::not_found("there is no such plan"))?;
    let part = match request.file {
        Some(index) => changes
            .files
            .get(index as usize)
            .ok_or_else(|| Status::not_found("the plan has no such file"))?
            .patch
            .clone(),
        None => 0..u64::MAX,
    };
    let path = runner.layout.plan(&digest).join(PATCH_FILE);
    Ok(produce(|sink| async move {
        send_file(&sink, &path, part.start.saturating_add(request.offset)..part.end, part.start)
            .await
            .map(drop)
    }))
}

/// Sends what the file has of `range`, with offsets counted from `origin`. Returns where it stopped.
async fn send_file(
    sink: &Sink<v1::Chunk>,
    path: &Path,
    range: Range<u64>,
    origin: u64,
) -> Result<u64, Status> {
    let unreadable = |error: io::Error| Status::internal(format!("cannot read {}: {error}", path.display()));
    let mut file = File::open(path).await.map_err(unreadable)?;
    let end = range.end.min(file.metadata().await.map_err(unreadable)?.len());
    let mut offset = range.start;
    file.seek(SeekFrom::Start(offset.min(end))).await.map_err(unreadable)?;
    while offset < end {
        let mut data = vec![0; CHUNK.min(end - offset) as usize];
        let length = file.read_exact(&mut data).await.map_err(unreadable)?;
        sink.send(v1::Chunk { offset: offset - origin, data }).await?;
        offset += length as u64;
    }
    Ok(offset)
}

struct Sink<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Sink<T> {
    async fn send(&self, item: T) -> Result<(), Status> {
        self.0.send(Ok(item)).await.map_err(|_| Status::cancelled("the client has gone"))
    }
}

/// Runs `work` until it ends or its client goes.
fn produce<T, F>(work: impl FnOnce(Sink<T>) -> F) -> Stream<T>
where
    T: Send + 'static,
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(2);
    let work = work(Sink(sender.clone()));
    tokio::spawn(async move {
        tokio::select! {
            outcome = work => {
                if let Err(status) = outcome && sender.send(Err(status)).await.is_err() {
                    tracing::debug!("a client left before its stream failed");
                }
            }
            () = sender.closed() => {}
        }
    });
    ReceiverStream::new(receiver)
}
