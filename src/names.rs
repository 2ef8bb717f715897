//! How an operator names a repository, a job, an issue or a pull request.

use std::{fmt, path::Path, str::FromStr};

use anyhow::{Context, Result, bail};
use cordon_proto::{
    Client,
    v1::{ListJobsRequest, State},
};

/// An issue or a pull request.
#[derive(Clone)]
pub struct Item {
    pub repo: String,
    pub number: u64,
}

#[derive(Clone)]
pub enum JobName {
    Id(u64),
    Of(Item),
}

impl JobName {
    /// An item stands for its one job that has not ended, or else for its latest.
    pub async fn id(&self, client: &mut Client) -> Result<u64> {
        let item = match self {
            Self::Id(id) => return Ok(*id),
            Self::Of(item) => item,
        };
        let request = ListJobsRequest {
            limit: u32::MAX,
            search: format!(" {item} "),
            brief: true,
            ..Default::default()
        };
        let (mut jobs, _) = cordon_proto::list_jobs(client, request).await?;
        // A title may name it too.
        jobs.retain(|job| {
            job.repo.eq_ignore_ascii_case(&item.repo) && job.number == Some(item.number)
        });
        let open = jobs.iter().filter(|job| {
            job.is_under_way()
                || matches!(
                    job.state(),
                    State::AwaitingApproval | State::NeedsAttention | State::Publishing
                )
        });
        match open.collect::<Vec<_>>()[..] {
            [] => jobs
                .first()
                .map(|job| job.id)
                .with_context(|| format!("{item} has no job\n`cordon why {item}` says why.")),
            [job] => Ok(job.id),
            ref several => {
                let each: Vec<_> = several
                    .iter()
                    .map(|job| format!("{} ({})", job.id, job.kind))
                    .collect();
                bail!(
                    "{item} has several open jobs\nName one by its id: {}.",
                    each.join(", ")
                )
            }
        }
    }
}

impl FromStr for Item {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = match text.split(['/', '#']).collect::<Vec<_>>()[..] {
            [
                _,
                "",
                _,
                owner,
                name,
                "issues" | "pull" | "pulls",
                number,
                ..,
            ] => Some((format!("{owner}/{name}"), number)),
            _ => text
                .rsplit_once('#')
                .map(|(repo, number)| (repo.into(), number)),
        };
        let item = |(repo, number): (String, &str)| {
            Some(Self {
                number: number.parse().ok().filter(|_| !repo.is_empty())?,
                repo,
            })
        };
        parts.and_then(item).ok_or("write it like acme/app#7")
    }
}

impl FromStr for JobName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse()
            .map(Self::Id)
            .or_else(|_| text.parse().map(Self::Of))
            .map_err(|_| "write a job's id, or an issue or a pull request like acme/app#7")
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repo, self.number)
    }
}

/// The daemon has another working directory, so a relative path is made absolute.
pub fn repo_argument(repo: String) -> Result<String> {
    let is_relative = [".", ".."]
        .iter()
        .any(|start| Path::new(&repo).starts_with(start));
    Ok(if is_relative {
        std::path::absolute(&repo)?.to_string_lossy().into()
    } else {
        repo
    })
}
