use std::{fs::File, path::PathBuf};

use anyhow::{Context, Result};
use cordon_proto::{
    Client,
    v1::{ReadDiffRequest, ReadLogRequest},
};
use jiff::Timestamp;
use serde_json::json;

use super::OneJob;
use crate::{
    calls::{gather, load},
    json, output,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// The tar archive to make [default: cordon-job-JOB.tar]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// The archive appears only when it is whole, and only its owner can read it.
pub async fn run(Args { which, output }: Args, mut client: Client) -> Result<()> {
    let id = which.job.id(&mut client).await?;
    let (job, detail) = load(&mut client, id).await?;
    let name = format!("cordon-job-{}", job.id);
    let path = std::path::absolute(output.unwrap_or(format!("{name}.tar").into()))?;
    let unwritable = || {
        format!(
            "cannot make {}. Name a new file with --output",
            path.display()
        )
    };
    let file =
        tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).with_context(unwritable)?;
    let (mut archive, mut members) = (tar::Builder::<&File>::new(file.as_file()), Vec::new());
    let mut add = |member: &str, bytes: &[u8]| {
        if bytes.is_empty() {
            return Ok(());
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(Timestamp::now().as_second().unsigned_abs());
        members.push(member.to_owned());
        archive
            .append_data(&mut header, format!("{name}/{member}"), bytes)
            .with_context(unwritable)
    };
    add(
        "job.json",
        format!("{:#}\n", json::detail(&detail, &job)).as_bytes(),
    )?;
    add(
        "mutations.patch",
        detail.mutations.clone().unwrap_or_default().diff.as_bytes(),
    )?;
    if let Some(plan) = job.plan {
        let request = ReadDiffRequest {
            plan: plan.digest,
            applicable: true,
            ..Default::default()
        };
        add(
            "change.patch",
            &gather(client.read_diff(request).await?.into_inner()).await?,
        )?;
    }
    for run in 1..=job.run {
        let mut read = async |raw, evidence| {
            let request = ReadLogRequest {
                job: job.id,
                run: Some(run),
                raw,
                evidence,
                ..Default::default()
            };
            gather(client.read_log(request).await?.into_inner()).await
        };
        let log = read(false, false).await?;
        add(&format!("run-{run}/log"), &log)?;
        add(
            &format!("run-{run}/log.raw"),
            &Some(read(true, false).await?)
                .filter(|raw| *raw != log)
                .unwrap_or_default(),
        )?;
        add(
            &format!("run-{run}/evidence.jsonl"),
            &read(false, true).await?,
        )?;
    }
    for run in &detail.runs {
        for step in run.steps.iter().filter(|step| *step != "agent") {
            for (evidence, name) in [(false, "log"), (true, "evidence.jsonl")] {
                let (number, step) = (run.number, step.clone());
                let member = format!("run-{number}/{step}.{name}");
                let request = ReadLogRequest {
                    job: job.id,
                    run: Some(number),
                    step: Some(step),
                    evidence,
                    ..Default::default()
                };
                add(
                    &member,
                    &gather(client.read_log(request).await?.into_inner()).await?,
                )?;
            }
        }
    }
    archive.into_inner().with_context(unwritable)?;
    file.persist_noclobber(&path)
        .map_err(|error| error.error)
        .with_context(unwritable)?;
    if which.format.json {
        return output::json(&json!({ "file": path.to_string_lossy(), "members": members }));
    }
    output::line(format!("Wrote {}: {}", path.display(), members.join(", ")))
}
