//! The arguments with which many commands name the jobs that they are about.

use anyhow::{Result, ensure};
use cordon_proto::{Client, v1::Job};
use tonic::{Response, Status};

use crate::{
    json,
    names::JobName,
    output::{self, Format},
};

/// The arguments of a command that is about exactly one job.
#[derive(clap::Args)]
pub struct OneJob {
    /// The job's id, such as 12, or its issue or pull request, such as acme/app#7 or a URL
    pub job: JobName,
    #[command(flatten)]
    pub format: Format,
}

/// The arguments of a command that makes a plan with another commit.
#[derive(clap::Args)]
pub struct ChangeOfAJob {
    /// The job's id, such as 12, or its issue or pull request, such as acme/app#7 or a URL
    pub job: JobName,
    /// Change nothing unless this is still the digest of the job's plan
    #[arg(long, value_name = "DIGEST")]
    pub plan: Option<String>,
    /// Wait until the checks of the new plan have run
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub format: Format,
}

/// The arguments of a command that applies one decision to one or more jobs.
#[derive(clap::Args)]
pub struct SeveralJobs {
    /// One or more jobs. Name each by its id, such as 12, or by its issue or pull request, such as
    /// acme/app#7
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<JobName>,
    #[command(flatten)]
    format: Format,
}

impl SeveralJobs {
    /// Calls `decide` with each job's id, and prints the jobs as they then stand.
    ///
    /// A refusal for one job does not stop the others, but the command fails at the end. With
    /// `--json`, one job is printed as an object and several are printed as an array.
    pub async fn decide_each(
        &self,
        mut client: Client,
        decide: impl AsyncFn(&mut Client, u64) -> Result<Response<Job>, Status>,
    ) -> Result<()> {
        let mut ids = Vec::new();
        for job in &self.jobs {
            ids.push(job.id(&mut client).await?);
        }

        if let [id] = ids[..] {
            let job = decide(&mut client, id).await?.into_inner();
            return self.format.print_job(&job);
        }

        let mut decided = Vec::new();
        let mut refusals = Vec::new();
        for id in ids {
            match decide(&mut client, id).await {
                Ok(job) => decided.push(job.into_inner()),
                Err(refusal) => refusals.push(refusal.message().to_owned()),
            }
        }

        if self.format.json {
            output::json(&json::array(&decided, json::job))?;
        } else {
            for job in &decided {
                self.format.print_job(job)?;
            }
        }
        ensure!(refusals.is_empty(), "{}", refusals.join("\n"));
        Ok(())
    }
}
