//! What a repository's config says about the form of a pull request.

use crate::domain::{
    ids::Sha,
    job::{kind::Kind, record::Job},
    text::posted::Closing,
};

/// How a repository wants its branches and pull requests.
#[derive(Clone, Debug)]
pub struct Conventions {
    /// The start of the name of each branch that Cordon makes.
    pub branch_prefix: String,
    pub close_issue: CloseIssue,
    /// Pull requests are opened as drafts.
    pub draft: bool,
    /// The labels that each pull request gets.
    pub labels: Vec<String>,
    /// The people who are asked to review each pull request.
    pub reviewers: Vec<String>,
    /// The words with which the forge closes or reopens an issue, besides the usual ones.
    pub closing_keywords: Vec<String>,
}

impl Conventions {
    /// Returns how the name of each branch starts that could be in the way of a new one.
    pub fn stem_of_branches(&self) -> &str {
        self.branch_prefix.split('/').next().unwrap_or_default()
    }

    /// Returns what would close an issue in a job's texts. A fix may close its own issue.
    pub fn closing(&self, job: &Job) -> Closing {
        Closing {
            more_keywords: self.closing_keywords.clone(),
            own_issue: job.origin.number().filter(|_| job.origin.kind == Kind::Fix),
        }
    }

    /// Returns the branch that a job's commit goes to, unless another branch is in the way.
    pub fn branch_for(&self, job: &Job, commit: &Sha) -> String {
        let prefix = &self.branch_prefix;
        match job.origin.number() {
            Some(_) if job.origin.kind == Kind::Revise => job.progress.base.branch.clone(),
            Some(issue) => format!("{prefix}issue-{issue}-{commit:.10}"),
            None => format!("{prefix}job-{}-{commit:.10}", job.id),
        }
    }
}

/// When the issue that asked for a fix is closed.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum CloseIssue {
    /// Cordon closes the issue once it has opened the pull request.
    OnPublish,
    /// The pull request says "Closes", so the forge closes the issue at the merge.
    OnMerge,
}
