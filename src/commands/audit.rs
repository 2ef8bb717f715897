use anyhow::{Result, ensure};
use cordon_console::{describe, text::decoded};
use cordon_daemon::{
    admin::{self, AuditLog, Head},
    config,
};
use cordon_proto::{
    Client,
    v1::{Entry, ReadAuditRequest, ReadLogRequest},
};
use serde_json::{Value, json};

use super::OneJob;
use crate::{
    calls::gather,
    names::JobName,
    output::{self, Format},
    places::Places,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the chain, and the logs and evidence whose digests are in it
    Verify {
        /// A head from the daemon's log or an earlier check. Without one, entries cut from the end go unseen
        #[arg(long, value_name = "SEQ:HASH")]
        head: Option<Head>,
        #[command(flatten)]
        format: Format,
    },
    /// Print every entry as a line of JSON, with its hash
    Export {
        /// Only the entries after this one
        #[arg(long, value_name = "SEQ")]
        after: Option<u64>,
        #[command(flatten)]
        format: Format,
    },
    /// Tell one job's story in order, with its tool calls and network decisions
    Replay(OneJob),
}

/// The database for whoever may read it, so that all this works with no daemon. For others, the daemon.
enum Source {
    Stored(AuditLog),
    Served(Client),
}

pub async fn run(command: Command, places: &Places) -> Result<()> {
    let stored = || AuditLog::open(&config::find_state(&places.config())?.0);
    let source = async || match places.own_state().map(|state| AuditLog::open(&state)) {
        Some(Ok(log)) => Ok(Source::Stored(log)),
        _ => places.connect().await.map(Source::Served),
    };
    match command {
        Command::Verify { head, format } => verify(stored()?, head, format).await,
        Command::Export { after, .. } => export(source().await?, after).await,
        Command::Replay(OneJob { job, format }) => {
            let id = match job {
                JobName::Id(id) => id,
                named => named.id(&mut places.connect().await?).await?,
            };
            replay(source().await?, id, format).await
        }
    }
}

async fn verify(log: AuditLog, saved: Option<Head>, format: Format) -> Result<()> {
    let found = log.verify(saved.as_ref()).await?;
    let head = format!("{}:{}", found.head.seq, found.head.hash);
    if format.json {
        return output::json(
            &json!({ "entries": found.head.seq, "head": head, "files": found.files, "files_missing": found.files_missing }),
        );
    }
    output::line(format!(
        "The chain is whole: {} entries. Files that match their digests: {}. Missing: {}.",
        found.head.seq, found.files, found.files_missing
    ))?;
    output::line(format!("Keep its head elsewhere, for --head: {head}"))
}

async fn export(mut source: Source, mut after: Option<u64>) -> Result<()> {
    while let page @ [.., last] = &source.page(after, None).await?[..] {
        for entry in page {
            let entry = json!({ "entry": serde_json::from_str(&entry.json).unwrap_or(json!(entry.json)), "hash": entry.hash });
            output::json_line(&entry)?;
        }
        after = Some(last.cursor);
    }
    Ok(())
}

async fn replay(mut source: Source, id: u64, format: Format) -> Result<()> {
    let (mut entries, mut story) = (Vec::<Entry>::new(), Vec::new());
    while let page @ [_, ..] = &source
        .page(entries.last().map(|entry| entry.cursor), Some(id))
        .await?[..]
    {
        entries.extend_from_slice(page);
    }
    ensure!(
        !entries.is_empty(),
        "the audit log has no job {}\n`cordon jobs` lists them.",
        id
    );
    for mut entry in entries {
        entry.json = admin::masked(entry.json);
        let said: Value = serde_json::from_str(&entry.json).unwrap_or_default();
        let step = match &*entry.event {
            "started" => Some("agent"),
            "step_begun" => said["step"].as_str(),
            _ => None,
        };
        if let Some(step) = step {
            let evidence = admin::masked(decoded(
                &source
                    .evidence(id, said["run"].as_u64().unwrap_or(0) as u32, step)
                    .await?,
            ));
            story.extend(
                evidence
                    .lines()
                    .filter_map(|line| serde_json::from_str(line).ok())
                    .map(|seen: Value| (time_of(&seen), seen, None)),
            );
        }
        story.push((time_of(&said), said, Some(entry)));
    }
    story.sort_by(|one, other| one.0.cmp(&other.0));
    if format.json {
        return output::json(&story.into_iter().map(|(_, said, _)| said).collect());
    }
    story.iter().try_for_each(|(_, said, entry)| {
        output::lines(&entry.as_ref().map_or_else(
            || describe::evidence(said.to_string().as_bytes(), true),
            describe::audit,
        ))
    })
}

/// With all its digits, so that times sort as text.
fn time_of(said: &Value) -> String {
    format!(
        "{:.9}",
        said["at"]
            .as_str()
            .and_then(|at| at.parse::<jiff::Timestamp>().ok())
            .unwrap_or_default()
    )
}

impl Source {
    async fn page(&mut self, after: Option<u64>, job: Option<u64>) -> Result<Vec<Entry>> {
        match self {
            Self::Stored(log) => log.page(after, job).await,
            Self::Served(client) => Ok(client
                .read_audit(ReadAuditRequest {
                    from: after,
                    backward: false,
                    job,
                })
                .await?
                .into_inner()
                .entries),
        }
    }

    async fn evidence(&mut self, job: u64, run: u32, step: &str) -> Result<Vec<u8>> {
        match self {
            Self::Stored(log) => Ok(log.evidence(job, run, step)?),
            Self::Served(client) => {
                gather(
                    client
                        .read_log(ReadLogRequest {
                            job,
                            run: Some(run),
                            evidence: true,
                            step: Some(step.into()),
                            ..Default::default()
                        })
                        .await?
                        .into_inner(),
                )
                .await
            }
        }
    }
}
