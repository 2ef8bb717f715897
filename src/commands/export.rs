//! `cordon export` writes all that is known about one job to an archive.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cordon_proto::{
    Client,
    v1::{ReadDiffRequest, ReadLogRequest, Run},
};
use jiff::Timestamp;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{
    arguments::OneJob,
    calls::{AGENT_STEP, load_job, read_diff, read_log},
    json, output,
};

/// Save a job's details, patch, logs and evidence in one archive
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon export 12 --output job-12.tar")]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// The tar archive to create, which must not exist yet [default: cordon-job-ID.tar]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Writes the archive, and lists what is in it.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let id = args.which.job.id(&mut client).await?;
    let (job, detail) = load_job(&mut client, id).await?;

    let directory = format!("cordon-job-{id}");
    let path = args.output.unwrap_or(format!("{directory}.tar").into());
    let path = std::path::absolute(path)?;
    let mut archive = Archive::create(&path, directory)?;

    let description = format!("{:#}\n", json::job_with_detail(&job, &detail));
    archive.add("job.json", description.as_bytes())?;
    if let Some(mutations) = &detail.mutations {
        archive.add("mutations.patch", mutations.diff.as_bytes())?;
    }
    if let Some(plan) = job.plan {
        let request = ReadDiffRequest {
            plan: plan.digest,
            applicable: true,
            ..Default::default()
        };
        archive.add("change.patch", &read_diff(&mut client, request).await?)?;
    }

    for run in 1..=job.run {
        add_agent_step(&mut archive, &mut client, id, run).await?;
    }
    for run in &detail.runs {
        add_other_steps(&mut archive, &mut client, id, run).await?;
        add_services(&mut archive, &mut client, id, run).await?;
    }
    let members = archive.finish()?;

    if args.which.format.json {
        return output::json(&json!({ "file": path.to_string_lossy(), "members": members }));
    }
    output::line(format!("Wrote {}: {}", path.display(), members.join(", ")))
}

/// Adds the agent's log and evidence, and the harness's own events if they differ from the log.
async fn add_agent_step(
    archive: &mut Archive,
    client: &mut Client,
    job: u64,
    run: u32,
) -> Result<()> {
    let request = ReadLogRequest {
        job,
        run: Some(run),
        ..Default::default()
    };
    let log = read_log(client, request.clone()).await?;
    archive.add(&format!("run-{run}/log"), &log)?;

    let raw_request = ReadLogRequest {
        raw: true,
        ..request.clone()
    };
    let raw_log = read_log(client, raw_request).await?;
    if raw_log != log {
        archive.add(&format!("run-{run}/log.raw"), &raw_log)?;
    }

    let evidence = read_evidence(client, request).await?;
    archive.add(&format!("run-{run}/evidence.jsonl"), &evidence)
}

/// Adds the log and the evidence of each step such as `setup` or `verify`.
async fn add_other_steps(
    archive: &mut Archive,
    client: &mut Client,
    job: u64,
    run: &Run,
) -> Result<()> {
    for step in run.steps.iter().filter(|step| *step != AGENT_STEP) {
        let stem = format!("run-{}/{step}", run.number);
        let request = ReadLogRequest {
            job,
            run: Some(run.number),
            step: Some(step.clone()),
            ..Default::default()
        };

        let log = read_log(client, request.clone()).await?;
        archive.add(&format!("{stem}.log"), &log)?;

        let evidence = read_evidence(client, request).await?;
        archive.add(&format!("{stem}.evidence.jsonl"), &evidence)?;
    }
    Ok(())
}

/// Adds the log of each service of each step.
async fn add_services(
    archive: &mut Archive,
    client: &mut Client,
    job: u64,
    run: &Run,
) -> Result<()> {
    for service in &run.services {
        let request = ReadLogRequest {
            job,
            run: Some(run.number),
            step: Some(service.step.clone()),
            service: Some(service.name.clone()),
            ..Default::default()
        };
        let member = format!("run-{}/{}.{}.log", run.number, service.step, service.name);
        archive.add(&member, &read_log(client, request).await?)?;
    }
    Ok(())
}

/// Reads the evidence of the step whose log `request` asks for.
async fn read_evidence(client: &mut Client, mut request: ReadLogRequest) -> Result<Vec<u8>> {
    request.evidence = true;
    read_log(client, request).await
}

/// A tar archive that appears at its path only when it is whole. Only its owner can read it.
struct Archive {
    builder: tar::Builder<NamedTempFile>,
    path: PathBuf,
    /// The directory inside the archive that holds every member.
    directory: String,
    members: Vec<String>,
}

impl Archive {
    fn create(path: &Path, directory: String) -> Result<Self> {
        let parent = path.parent().unwrap_or(path);
        let file = NamedTempFile::new_in(parent).with_context(|| cannot_make(path))?;

        Ok(Self {
            builder: tar::Builder::new(file),
            path: path.to_owned(),
            directory,
            members: Vec::new(),
        })
    }

    /// Adds a file, unless it would be empty.
    fn add(&mut self, member: &str, content: &[u8]) -> Result<()> {
        if content.is_empty() {
            return Ok(());
        }

        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(Timestamp::now().as_second().unsigned_abs());

        self.members.push(member.to_owned());
        self.builder
            .append_data(&mut header, format!("{}/{member}", self.directory), content)
            .with_context(|| cannot_make(&self.path))
    }

    /// Moves the archive to its path, and returns its members' names. It never replaces a file.
    fn finish(self) -> Result<Vec<String>> {
        let context = || cannot_make(&self.path);
        let file = self.builder.into_inner().with_context(context)?;
        file.persist_noclobber(&self.path)
            .map_err(|failure| failure.error)
            .with_context(context)?;
        Ok(self.members)
    }
}

fn cannot_make(path: &Path) -> String {
    format!(
        "cannot make {}. Name a new file with --output",
        path.display()
    )
}
