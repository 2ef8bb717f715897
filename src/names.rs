//! Reads the names that an operator gives a repository, a job, an issue or a pull request.

use std::{fmt, path::Path, str::FromStr};

use anyhow::{Context, Result, bail};
use cordon_proto::{
    Client,
    v1::{Job, ListJobsRequest, State},
};

/// A job, as it is named on the command line.
#[derive(Clone)]
pub enum JobName {
    /// The job with this id.
    Id(u64),
    /// The one open job of this issue or pull request, or else its latest job.
    Of(Subject),
}

/// An issue or a pull request. It is parsed from `acme/app#7`, or from the URL of its page.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub repo: String,
    pub number: u64,
}

impl JobName {
    /// Returns the job's id, and asks the daemon for it if the name is not an id already.
    ///
    /// It fails if an issue or a pull request has no job, or has several that are open.
    pub async fn id(&self, client: &mut Client) -> Result<u64> {
        let subject = match self {
            Self::Id(id) => return Ok(*id),
            Self::Of(subject) => subject,
        };

        let jobs = subject.jobs(client).await?;
        let latest = jobs.first().with_context(|| {
            format!("{subject} has no job\nRun `cordon why {subject}` to find out why.")
        })?;

        let open: Vec<_> = jobs.iter().filter(|job| is_open(job)).collect();
        match open.as_slice() {
            [] => Ok(latest.id),
            [only] => Ok(only.id),
            several => {
                let choices: Vec<_> = several
                    .iter()
                    .map(|job| format!("{} ({})", job.id, job.job_kind()))
                    .collect();
                bail!(
                    "{subject} has several open jobs\nName one by its id: {}.",
                    choices.join(", ")
                )
            }
        }
    }
}

fn is_open(job: &Job) -> bool {
    job.is_under_way()
        || matches!(
            job.state(),
            State::AwaitingApproval | State::NeedsAttention | State::Publishing
        )
}

impl FromStr for JobName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(id) = text.parse() {
            return Ok(Self::Id(id));
        }
        text.parse()
            .map(Self::Of)
            .map_err(|_| "write a job's id, or an issue or a pull request like acme/app#7")
    }
}

impl Subject {
    /// Returns every job of this issue or pull request, newest first.
    async fn jobs(&self, client: &mut Client) -> Result<Vec<Job>> {
        let request = ListJobsRequest {
            limit: u32::MAX,
            search: format!(" {self} "),
            brief: true,
            ..Default::default()
        };
        let (mut jobs, _) = cordon_proto::list_jobs(client, request).await?;

        // The search also finds other jobs that mention this one in their title.
        jobs.retain(|job| {
            job.repo.eq_ignore_ascii_case(&self.repo) && job.number == Some(self.number)
        });
        Ok(jobs)
    }

    fn parse(text: &str) -> Option<Self> {
        let parts: Vec<_> = text.split(['/', '#']).collect();
        if let [_scheme, "", _host, owner, name, page, number, ..] = parts[..]
            && matches!(page, "issues" | "pull" | "pulls")
        {
            return Some(Self {
                repo: format!("{owner}/{name}"),
                number: number.parse().ok()?,
            });
        }

        let (repo, number) = text.rsplit_once('#')?;
        if repo.is_empty() {
            return None;
        }
        Some(Self {
            repo: repo.into(),
            number: number.parse().ok()?,
        })
    }
}

impl FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or("write an issue or a pull request like acme/app#7, or give its URL")
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repo, self.number)
    }
}

/// Returns a repository's name or path in the form that the daemon understands.
///
/// The daemon has another working directory, so a relative path is made absolute.
pub fn repo_argument(repo: String) -> Result<String> {
    let path = Path::new(&repo);
    let is_relative = path.starts_with(".") || path.starts_with("..");
    if !is_relative {
        return Ok(repo);
    }
    Ok(std::path::absolute(path)?.to_string_lossy().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_read_from_its_short_form_or_its_url() {
        let expected = Subject {
            repo: "acme/app".into(),
            number: 7,
        };
        for text in [
            "acme/app#7",
            "https://github.com/acme/app/issues/7#issuecomment-1",
            "https://github.com/acme/app/pull/7/files",
            "https://forge.test/acme/app/pulls/7",
        ] {
            assert_eq!(text.parse().as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn a_subject_needs_both_a_repository_and_a_number() {
        for text in ["#7", "acme/app", "acme/app#seven", "https://a.test/b/c"] {
            assert!(text.parse::<Subject>().is_err(), "{text}");
        }
    }
}
