//! Reading and searching the files of a job: its logs, its patch and a kept workspace.

use std::{
    fs::File,
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use cordon_proto::v1::{
    search_request::Source,
    {self},
};
use memchr::memmem;
use strum::VariantNames;
use tonic::Status;

use super::{
    masks::{
        Masking, {self},
    },
    streams::{Sink, Stream, TICK, produce},
};
use crate::{
    domain::{
        ids::{Digest, RunId, Step, StepId},
        job::State,
        sandbox::Harness,
        text::secrets::Scanner,
    },
    os::files::blocking,
    runner::Runner,
    state::{
        layout::{PATCH_FILE, SINCE_FILE},
        quarantine,
    },
};

const CHUNK: u64 = 64 << 10;
const MAX_SEARCH_TEXT: usize = 1 << 10;

pub async fn log(
    runner: Arc<Runner>,
    request: v1::ReadLogRequest,
) -> Result<Stream<v1::Chunk>, Status> {
    let (step, path) = find_log(&runner, &request).await?;
    Ok(produce(|sink| async move {
        let (mut written, mut open_logs) = (
            runner.shared.store.changes(),
            runner.shared.open_logs.subscribe(),
        );
        let length = tokio::fs::metadata(&path)
            .await
            .map_or(0, |metadata| metadata.len());
        let mut offset = request
            .offset
            .max(request.tail.map_or(0, |tail| length.saturating_sub(tail)));
        let end = offset.saturating_add(request.length.unwrap_or(u64::MAX));
        loop {
            // Asked before reading, so that the last bytes are not missed.
            let growing = request.follow && {
                let job = runner.shared.store.job(step.run.job).await?;
                let unfinished = match step.step {
                    Step::Agent => matches!(job.progress.state, State::Preparing | State::Running),
                    other => job.progress.latest_run.step == Some(other),
                };
                open_logs.borrow_and_update().contains(&step) || job.run() == step.run && unfinished
            };
            // A run that never started has no log.
            if path.exists() {
                offset = send_file(
                    &sink,
                    &path,
                    0..u64::MAX,
                    offset..end,
                    (runner.shared.config.scanner(), Masking::Unfinished),
                )
                .await?;
            }
            if !growing || offset >= end {
                return Ok(());
            }
            tokio::select! {
                _ = written.changed() => {}
                _ = open_logs.changed() => {}
                () = tokio::time::sleep(TICK), if request.evidence => {}
            }
        }
    }))
}

pub async fn diff(
    runner: &Runner,
    request: v1::ReadDiffRequest,
) -> Result<Stream<v1::Chunk>, Status> {
    let (path, part, masking) = find_patch(runner, &request).await?;
    let wanted = request.offset
        ..request
            .offset
            .saturating_add(request.length.unwrap_or(u64::MAX));
    let masking = (runner.shared.config.scanner(), masking);
    Ok(produce(|sink| async move {
        send_file(&sink, &path, part, wanted, masking)
            .await
            .map(drop)
    }))
}

pub async fn search(
    runner: &Runner,
    request: v1::SearchRequest,
) -> Result<v1::SearchResponse, Status> {
    let (path, from) = match &request.source {
        _ if !(1..=MAX_SEARCH_TEXT).contains(&request.text.len()) => {
            return Err(Status::invalid_argument(format!(
                "search for 1 to {MAX_SEARCH_TEXT} bytes"
            )));
        }
        Some(Source::Log(log)) => (find_log(runner, log).await?.1, log.offset),
        Some(Source::Diff(diff)) if diff.file.is_none() => {
            (find_patch(runner, diff).await?.0, diff.offset)
        }
        _ => {
            return Err(Status::invalid_argument(
                "name a log or a whole patch to search",
            ));
        }
    };
    let (text, scanner) = (
        request.text.to_ascii_lowercase(),
        runner.shared.config.scanner(),
    );
    match blocking(move || find_text(&scanner, &path, text.as_bytes(), from, request.backward))
        .await
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Ok(v1::SearchResponse { offset: None })
        }
        found => Ok(v1::SearchResponse { offset: found? }),
    }
}

pub async fn browse(
    runner: &Runner,
    request: v1::BrowseRequest,
) -> Result<v1::BrowseResponse, Status> {
    let job = runner.shared.store.job(request.job).await?;
    if !job.progress.is_quarantined() {
        let cause = format!(
            "job {} is not in quarantine, so it has no kept workspace\n`cordon diff` prints its change.",
            job.id
        );
        return Err(Status::failed_precondition(cause));
    }
    let root = runner.shared.layout.agent_dirs(job.run()).workspace();
    let scanner = runner.shared.config.scanner();
    let found = blocking(move || {
        quarantine::read(&root, &request.path, request.offset, |file, range| {
            masks::read(&scanner, file, range, Masking::All)
        })
    })
    .await
    .map_err(|error| {
        Status::not_found(format!(
            "cannot read that path: {error}\nName one that its directory lists, and not through a link."
        ))
    })?;
    let scanner = runner.shared.config.scanner();
    let node = |quarantine::Node {
                    mut name,
                    kind,
                    size,
                    mut target,
                }| {
        [&mut name, &mut target]
            .into_iter()
            .for_each(|text| scanner.mask_where(text, |_, _| true));
        v1::Node {
            name,
            kind: kind.into(),
            size,
            target,
        }
    };
    let entries = found.entries.into_iter().map(node).collect();
    Ok(v1::BrowseResponse {
        node: Some(node(found.node)),
        entries,
        content: found.content,
        next: found.next,
    })
}

async fn find_log(
    runner: &Runner,
    request: &v1::ReadLogRequest,
) -> Result<(StepId, PathBuf), Status> {
    let job = runner.shared.store.job(request.job).await?;
    let latest = job.run();
    let run = RunId {
        number: request.run.unwrap_or(latest.number),
        ..latest
    };
    if !(1..=latest.number).contains(&run.number) {
        let known = match latest.number {
            0 => "It has not run yet.".into(),
            latest => format!("Its latest is run {latest}."),
        };
        return Err(Status::not_found(format!(
            "job {} has no such run\n{known}",
            run.job
        )));
    }
    if run.number <= job.progress.counts.expired_runs {
        return Err(expired("the files of that run"));
    }
    let unknown = |_| {
        Status::invalid_argument(format!(
            "there is no such step\nName one of {}.",
            Step::VARIANTS.join(", ")
        ))
    };
    let step = run.step(
        request
            .step
            .as_deref()
            .map_or(Ok(Step::Agent), str::parse)
            .map_err(unknown)?,
    );
    let steps = runner.shared.store.steps_of(run).await?;
    let Some(spec) = steps
        .iter()
        .find(|each| each.id == step)
        .map(|each| &each.spec)
    else {
        let known: Vec<_> = steps.iter().map(|each| each.id.step.to_string()).collect();
        return Err(Status::not_found(format!(
            "run {} has no step {}\nIt has: {}.",
            run.number,
            step.step,
            known.join(", ")
        )));
    };
    let path = match spec.harness {
        _ if request.evidence => runner.shared.layout.evidence(step),
        harness if request.raw && harness != Harness::Custom => runner.shared.layout.raw_log(step),
        _ => runner.shared.layout.log(step),
    };
    Ok((step, path))
}

fn expired(what: &str) -> Status {
    Status::not_found(format!(
        "`retention` has cleared {what}\nThe audit log still has the job's story: see `cordon audit replay`."
    ))
}

/// The patch, the part of it that is meant, and how it is masked.
async fn find_patch(
    runner: &Runner,
    request: &v1::ReadDiffRequest,
) -> Result<(PathBuf, Range<u64>, Masking), Status> {
    let digest = Digest::try_from(request.plan.clone())
        .map_err(|error| Status::invalid_argument(error.to_string()))?;
    let changes = runner
        .shared
        .store
        .changes_of(digest.clone())
        .await?
        .ok_or_else(|| Status::not_found("there is no such plan"))?;
    if !runner.shared.layout.plan(&digest).exists() {
        return Err(expired("the patch of that plan"));
    }
    let (files, name) = match (&changes.since, request.since_last) {
        (_, false) => (&changes.files, PATCH_FILE),
        (Some(files), true) => (files, SINCE_FILE),
        (None, true) => {
            return Err(Status::not_found(
                "no earlier attempt has changes at the same base\nLeave out --since-last, for the whole change.",
            ));
        }
    };
    let part = match request.file.map(|index| files.get(index as usize)) {
        Some(file) => file
            .ok_or_else(|| Status::not_found("the plan has no such file"))?
            .patch
            .clone(),
        None => 0..u64::MAX,
    };
    let masking = match request.applicable {
        false => Masking::All,
        true if request.since_last => Masking::All,
        true if changes.adds_a_secret || changes.review.is_some() => Masking::AddedLines,
        // Any secret in it was in the repository already.
        true => Masking::Nothing,
    };
    Ok((runner.shared.layout.plan(&digest).join(name), part, masking))
}

/// Sends what the file has of `wanted`, which is counted from the start of `part`. Returns where it stopped.
async fn send_file(
    sink: &Sink<v1::Chunk>,
    path: &Path,
    part: Range<u64>,
    wanted: Range<u64>,
    (scanner, masking): (Arc<Scanner>, Masking),
) -> Result<u64, Status> {
    let unreadable =
        |error: io::Error| Status::internal(format!("cannot read {}: {error}", path.display()));
    let file = Arc::new(File::open(path).map_err(unreadable)?);
    let total = part
        .end
        .min(file.metadata().map_err(unreadable)?.len())
        .saturating_sub(part.start);
    let (mut offset, end) = (wanted.start, wanted.end.min(total));
    while offset < end {
        let (length, file, scanner) = (CHUNK.min(end - offset), file.clone(), scanner.clone());
        let range = part.start + offset..part.start + offset + length;
        let data = blocking(move || masks::read(&scanner, &file, range, masking))
            .await
            .map_err(unreadable)?;
        sink.send(v1::Chunk {
            offset,
            data,
            total,
        })
        .await?;
        offset += length;
    }
    Ok(offset)
}

/// The first match that starts at `from` or later, or going backward the last that starts before it.
fn find_text(
    scanner: &Scanner,
    path: &Path,
    text: &[u8],
    from: u64,
    backward: bool,
) -> io::Result<Option<u64>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut rest = if backward {
        0..from.min(length)
    } else {
        from..length
    };
    while !rest.is_empty() {
        let size = CHUNK.min(rest.end - rest.start);
        let start = if backward {
            rest.end - size
        } else {
            rest.start
        };
        // Masked, or a search could guess a secret a letter at a time.
        let mut block = masks::read(
            scanner,
            &file,
            start..length.min(start + size + text.len() as u64 - 1),
            Masking::All,
        )?;
        block.make_ascii_lowercase();
        if let Some(at) = if backward {
            memmem::rfind(&block, text)
        } else {
            memmem::find(&block, text)
        } {
            return Ok(Some(start + at as u64));
        }
        rest = if backward {
            rest.start..start
        } else {
            start + size..rest.end
        };
    }
    Ok(None)
}
