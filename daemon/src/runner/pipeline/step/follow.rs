//! Follows one sandbox, a worker's or a service's: it copies the log, and waits for the exit.

use std::{io, pin::pin, time::Duration};

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

use super::log::Log;
use crate::sandbox::{Frame, HelperReport, LogStream};

/// How long the daemon waits before it asks a failing backend again.
const BACKEND_PAUSE: Duration = Duration::from_secs(1);
/// How long the rest of the log may take to arrive from a sandbox that is dead already.
const DRAIN_TIME: Duration = Duration::from_millis(200);

/// Copies a sandbox's output to `log`, until the helper's report or the sandbox's exit.
///
/// Returns the report if there was one, and the exit if that came first.
pub async fn until_report_or_exit<T>(
    opening: impl Future<Output = io::Result<LogStream>>,
    log: &mut Log,
    exiting: impl Future<Output = T>,
) -> Result<(Option<HelperReport>, Option<T>)> {
    let mut copying = pin!(copy_log(opening, log));
    tokio::select! {
        biased;
        exit = exiting => {
            let drained = timeout(DRAIN_TIME, copying).await;
            Ok((drained.ok().and_then(Result::ok).flatten(), Some(exit)))
        }
        report = &mut copying => Ok((report?, None)),
    }
}

/// Calls `wait` until it succeeds.
///
/// A sandbox can outlive an engine that hangs or restarts. The poll reports such an engine.
pub async fn patiently<T, F: Future<Output = Result<T>>>(wait: impl Fn() -> F) -> T {
    loop {
        if let Ok(exit) = wait().await {
            return exit;
        }
        sleep(BACKEND_PAUSE).await;
    }
}

/// Copies the step's output to its log. Returns the helper's report, unless the stream broke off.
async fn copy_log(
    opening: impl Future<Output = io::Result<LogStream>>,
    log: &mut Log,
) -> Result<Option<HelperReport>> {
    let mut stream = opening.await.context("cannot attach to the sandbox")?;
    log.skip_to(stream.start);

    loop {
        match stream.next().await {
            Ok(Frame::Log(bytes)) => log.append(bytes).await.context("cannot write the log")?,
            Ok(Frame::End(report)) => {
                log.finish().await.context("cannot write the log")?;
                let acknowledged = stream.acknowledge().await;
                return Ok(acknowledged.is_ok().then_some(report));
            }
            Err(_) => return Ok(None),
        }
    }
}
