//! `cordon audit` checks, exports and replays the audit log.

use anyhow::{Result, ensure};
use cordon_console::{describe, text::decoded};
use cordon_daemon::admin::{self, AuditLog, Head};
use cordon_proto::{
    Client,
    v1::{Entry, ReadAuditRequest, ReadLogRequest},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    arguments::OneJob,
    calls::{AGENT_STEP, read_log},
    json,
    locations::Locations,
    names::JobName,
    output::{self, Format},
};

/// Check or read the audit log, which records every change to a job and every decision
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  cordon audit replay acme/app#7")]
pub enum Command {
    /// Check that nobody has altered the audit log, or the logs and evidence that it covers
    ///
    /// Each entry has a hash that depends on all the entries before it. The last entry's number and
    /// hash are the head. This command prints the head, so that you can keep it somewhere else and
    /// pass it to a later check.
    #[command(after_help = "Example:\n  cordon audit verify --head SEQ:HASH")]
    Verify {
        /// A head from an earlier check, or from the daemon's log. Without one, the check cannot
        /// notice that entries were cut from the end
        #[arg(long, value_name = "SEQ:HASH")]
        head: Option<Head>,
        #[command(flatten)]
        format: Format,
    },
    /// Print every entry as a line of JSON, with its hash
    #[command(after_help = "Example:\n  cordon audit export --after 250 >>audit.jsonl")]
    Export {
        /// Print only the entries after the one with this sequence number
        #[arg(long, value_name = "SEQ")]
        after: Option<u64>,
        #[command(flatten)]
        format: Format,
    },
    /// Print all that happened to one job in order, with its tool calls and network requests
    #[command(after_help = "Example:\n  cordon audit replay 12")]
    Replay(OneJob),
}

/// Runs one of the audit commands. Whoever may read the database needs no daemon for them.
pub async fn run(command: Command, locations: &Locations) -> Result<()> {
    match command {
        Command::Verify { head, format } => {
            let log = AuditLog::open(&locations.state_dir()?)?;
            verify(log, head, format).await
        }
        Command::Export { after, .. } => export(Source::open(locations).await?, after).await,
        Command::Replay(OneJob { job, format }) => {
            // Only the daemon can say which job an issue has, but an id needs no daemon.
            let id = match job {
                JobName::Id(id) => id,
                JobName::Of(_) => job.id(&mut locations.connect().await?).await?,
            };
            replay(Source::open(locations).await?, id, format).await
        }
    }
}

async fn verify(log: AuditLog, saved_head: Option<Head>, format: Format) -> Result<()> {
    let found = log.verify(saved_head.as_ref()).await?;
    let head = format!("{}:{}", found.head.seq, found.head.hash);

    if format.json {
        return output::json(&json!({
            "entries": found.head.seq,
            "head": head,
            "files": found.files,
            "files_missing": found.files_missing,
        }));
    }
    output::line(format!(
        "The chain is whole: {} entries. Files that match their digests: {}. Missing: {}.",
        found.head.seq, found.files, found.files_missing
    ))?;
    output::line(format!(
        "Keep this head somewhere else, and pass it to the next check as --head: {head}"
    ))
}

async fn export(mut source: Source, mut after: Option<u64>) -> Result<()> {
    loop {
        let page = source.page(after, None).await?;
        let Some(last) = page.last() else {
            return Ok(());
        };
        after = Some(last.cursor);

        for entry in &page {
            // An entry that is not valid JSON is still exported, as a string.
            let record = serde_json::from_str(&entry.json).unwrap_or(json!(entry.json));
            output::json_line(&json!({ "entry": record, "hash": entry.hash }))?;
        }
    }
}

/// One thing that happened to a job: an audit entry, or a line of the gateway's evidence.
struct Moment {
    record: Value,
    /// The audit entry that `record` was read from. Evidence has none.
    entry: Option<Entry>,
}

impl Moment {
    fn time(&self) -> Timestamp {
        let time = self.record["at"].as_str().unwrap_or_default();
        time.parse().unwrap_or_default()
    }

    fn print(&self) -> Result<()> {
        let lines = match &self.entry {
            Some(entry) => describe::audit(entry),
            None => describe::evidence(self.record.to_string().as_bytes(), true),
        };
        output::lines(&lines)
    }
}

async fn replay(mut source: Source, id: u64, format: Format) -> Result<()> {
    let entries = source.entries_of(id).await?;
    ensure!(
        !entries.is_empty(),
        "the audit log has no job {id}\n\
         While the daemon is running, `cordon jobs` lists the jobs and their ids."
    );

    let mut moments = Vec::new();
    for mut entry in entries {
        entry.json = admin::masked(entry.json);
        let record = json::audit_entry(&entry);

        if let Some(step) = step_started_by(&entry, &record) {
            let run = record["run"].as_u64().unwrap_or(0) as u32;
            let evidence = source.evidence(id, run, step).await?;
            moments.extend(evidence_moments(&evidence));
        }
        moments.push(Moment {
            record,
            entry: Some(entry),
        });
    }
    moments.sort_by_cached_key(Moment::time);

    if format.json {
        return output::json(&moments.into_iter().map(|moment| moment.record).collect());
    }
    moments.iter().try_for_each(Moment::print)
}

/// Returns the name of the step whose start this entry records, if it records one.
fn step_started_by<'a>(entry: &Entry, record: &'a Value) -> Option<&'a str> {
    match entry.event.as_str() {
        "started" => Some(AGENT_STEP),
        "step_begun" => record["step"].as_str(),
        _ => None,
    }
}

/// Masks the secrets in a step's evidence, and returns each line of it that is valid JSON.
fn evidence_moments(evidence: &[u8]) -> Vec<Moment> {
    admin::masked(decoded(evidence))
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .map(|record| Moment {
            record,
            entry: None,
        })
        .collect()
}

/// The place from which the audit log is read.
enum Source {
    Database(AuditLog),
    Daemon(Client),
}

impl Source {
    /// Opens the database if this user may read it, and otherwise connects to the daemon.
    async fn open(locations: &Locations) -> Result<Self> {
        if let Some(state_dir) = locations.state_dir_of_socket()
            && let Ok(log) = AuditLog::open(&state_dir)
        {
            return Ok(Self::Database(log));
        }
        Ok(Self::Daemon(locations.connect().await?))
    }

    /// Returns every entry about one job, oldest first.
    async fn entries_of(&mut self, job: u64) -> Result<Vec<Entry>> {
        let mut entries: Vec<Entry> = Vec::new();
        loop {
            let after = entries.last().map(|entry| entry.cursor);
            let page = self.page(after, Some(job)).await?;
            if page.is_empty() {
                return Ok(entries);
            }
            entries.extend(page);
        }
    }

    /// Returns the next entries after a cursor. The page is empty at the end of the log.
    async fn page(&mut self, after: Option<u64>, job: Option<u64>) -> Result<Vec<Entry>> {
        match self {
            Self::Database(log) => log.page(after, job).await,
            Self::Daemon(client) => {
                let request = ReadAuditRequest {
                    from: after,
                    backward: false,
                    job,
                };
                Ok(client.read_audit(request).await?.into_inner().entries)
            }
        }
    }

    async fn evidence(&mut self, job: u64, run: u32, step: &str) -> Result<Vec<u8>> {
        match self {
            Self::Database(log) => Ok(log.evidence(job, run, step)?),
            Self::Daemon(client) => {
                let request = ReadLogRequest {
                    job,
                    run: Some(run),
                    step: Some(step.into()),
                    evidence: true,
                    ..Default::default()
                };
                read_log(client, request).await
            }
        }
    }
}
