//! `cordon diff` prints a job's patch.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};
use cordon_proto::{
    Client, JobKind,
    v1::{JobRequest, ReadDiffRequest, State},
};
use serde_json::json;

use crate::{
    arguments::OneJob,
    calls::{load_job, read_diff},
    output::{self, Format},
};

/// Print the change that a job made or reviewed, as a patch
///
/// For a running job this is a preview, and for a failed job it is the work that was kept.
///
/// A pipe or a file gets a patch that `git apply` accepts. If the change adds a secret, the secret
/// is overwritten with * and you get a warning.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cordon diff 12 | git apply\n  cordon diff 12 --since-last")]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// For a review in quarantine, print the change under review instead of what the reviewer
    /// changed
    #[arg(long)]
    reviewed: bool,
    /// Print only what differs from the job's previous attempt
    #[arg(long)]
    since_last: bool,
}

/// Prints the plan's patch or, for a review in quarantine, what the reviewer changed.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let format = args.which.format;
    let id = args.which.job.id(&mut client).await?;
    let (job, detail) = load_job(&mut client, id).await?;

    let wants_mutations = detail.quarantine.is_some() && !args.reviewed;
    if wants_mutations && let Some(mutations) = &detail.mutations {
        return print(format, None, mutations.diff.as_bytes());
    }

    let is_at_work = matches!(job.state(), State::Running | State::Inspecting);
    let changes_code = matches!(job.job_kind(), JobKind::Fix | JobKind::Revise);
    if is_at_work && changes_code && job.plan.is_none() {
        if args.since_last {
            bail!("job {id} is still running\nLeave out --since-last, to get a preview.");
        }
        return print_preview(&mut client, id, format).await;
    }

    let plan = job.plan.as_ref().map(|plan| &plan.digest);
    let Some(digest) = plan.or(job.unfinished.as_ref()) else {
        let advice = if job.quarantined {
            format!("`cordon browse {id}` lists the workspace that was kept.")
        } else {
            format!("Run `cordon show {id}` to see where the job stands.")
        };
        bail!(
            "job {id} has no plan, so no diff: it is {}\n{advice}",
            job.standing()
        );
    };
    let request = ReadDiffRequest {
        plan: digest.clone(),
        since_last: args.since_last,
        applicable: !io::stdout().is_terminal(),
        ..Default::default()
    };
    let patch = read_diff(&mut client, request).await?;

    if detail.adds_a_secret {
        writeln!(
            io::stderr(),
            "warning: the change adds a secret, which is overwritten with * here"
        )?;
    }
    print(format, plan.map(String::as_str), &patch)
}

async fn print_preview(client: &mut Client, job: u64, format: Format) -> Result<()> {
    let preview = client.preview(JobRequest { job }).await?.into_inner();
    if preview.is_cut_short {
        writeln!(io::stderr(), "warning: the preview is cut short")?;
    }
    if format.json {
        let patch = String::from_utf8_lossy(&preview.patch);
        return output::json(&json!({ "plan": null, "patch": patch, "preview": true }));
    }

    // Git ignores text before a patch.
    output::line(format!(
        "Preview: job {job} is still running, and this may change."
    ))?;
    output::content(&preview.patch)
}

fn print(format: Format, plan: Option<&str>, patch: &[u8]) -> Result<()> {
    if format.json {
        return output::json(&json!({ "plan": plan, "patch": String::from_utf8_lossy(patch) }));
    }
    output::content(patch)
}
