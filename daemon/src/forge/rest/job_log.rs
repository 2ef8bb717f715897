//! Reads the end of the log of a job of Actions, which may be far too long to hold.

use std::time::Duration;

use anyhow::{Context, ensure};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::{account::Request, client::Client, uploads::get};
use crate::{domain::text::untrusted::Untrusted, forge::repository::Repository};

/// How much of the log's end is kept. The runner's clean-up can fill much of it.
const KEPT_BYTES: usize = 512 << 10;
const READING_TIME: Duration = Duration::from_secs(30);

/// Returns the end of a job's log, or why it cannot be read. There is neither if it has no log.
pub async fn end_of_log(
    client: &Client,
    repo: &Repository,
    job: u64,
) -> Option<Result<Untrusted, String>> {
    let read = timeout(READING_TIME, read(client, repo, job)).await;
    let read = read.context("the forge took too long").flatten();
    read.map_err(|error| format!("{error:#}")).transpose()
}

async fn read(client: &Client, repo: &Repository, job: u64) -> anyhow::Result<Option<Untrusted>> {
    let path = format!("actions/jobs/{job}/logs");
    let reply = client.send_within(repo, &path, Request::GET).await?;
    if reply.is_missing() {
        return Ok(None);
    }

    // Gitea answers with the log. GitHub names a signed address on another host, which gets no
    // token.
    let asked = client.repo_url(repo, &path);
    let Some(signed) = reply.redirect_target(&asked) else {
        ensure!(reply.status.is_success(), reply.complaint());
        return Ok(Some(last_lines(&reply.body)));
    };
    ensure!(
        signed.scheme() == asked.scheme(),
        "its address is not secure"
    );

    let reply = get(&signed, None).await?;
    ensure!(
        reply.status().is_success(),
        "its host answered {}",
        reply.status()
    );
    let mut body = reply.into_body();
    let mut end = Vec::new();
    while let Some(frame) = body.frame().await {
        end.extend(frame?.into_data().unwrap_or_default());
        if end.len() > 4 * KEPT_BYTES {
            end.drain(..end.len() - 2 * KEPT_BYTES);
        }
    }
    Ok(Some(last_lines(&end)))
}

/// A line that has lost its start could hold half of a secret, so only whole lines are kept.
fn last_lines(log: &[u8]) -> Untrusted {
    let start = log.len().saturating_sub(KEPT_BYTES);
    let text = String::from_utf8_lossy(&log[start..]);
    if start == 0 {
        return text.into_owned().into();
    }
    text.split_once('\n').unwrap_or_default().1.into()
}
