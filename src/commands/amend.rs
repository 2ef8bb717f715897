//! `cordon amend` changes the files of a waiting change.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cordon_proto::{Client, v1::AmendRequest};

use crate::{arguments::ChangeOfAJob, calls::report_new_plan};

/// One byte more than the daemon takes, so that it can say that a patch is too large.
const MAX_READ: u64 = (3 << 20) + 1;

/// Drop files from a waiting change, or apply a patch to it, without running the agent
///
/// The result is a new plan. It is inspected and checked again, and then waits for your approval.
/// If any part of the amendment fails, nothing changes.
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("amendment").required(true).multiple(true)),
    after_help = "Examples:\n  cordon amend 12 --drop notes.txt\n  git diff | cordon amend 12 --patch -"
)]
pub struct Args {
    #[command(flatten)]
    which: ChangeOfAJob,
    /// Put this file or directory back as the base has it. You can repeat this option
    #[arg(long, value_name = "PATH", group = "amendment")]
    drop: Vec<String>,
    /// Apply the patch in this file on top of the change. Give - to read standard input
    #[arg(long, value_name = "FILE", group = "amendment")]
    patch: Option<PathBuf>,
}

/// Sends the amendment to the daemon, and says where the job then stands.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = AmendRequest {
        job: args.which.job.id(&mut client).await?,
        plan: args.which.plan.clone(),
        drop: args.drop,
        patch: args.patch.as_deref().map(read_patch).transpose()?,
        drop_hunk_at: None,
    };
    let job = client.amend(request).await?.into_inner();
    report_new_plan(&mut client, job, args.which.wait, args.which.format).await
}

fn read_patch(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> = match path.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(path)?),
        };
        let mut patch = Vec::new();
        source.take(MAX_READ).read_to_end(&mut patch)?;
        io::Result::Ok(patch)
    };
    read().with_context(|| format!("cannot read the patch {}", path.display()))
}
