//! Where a job came from.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::kind::Kind;
use crate::domain::{
    facts::{Pull, name_of},
    ids::{ForgeId, Sha, Subject},
    text::untrusted::Untrusted,
};

/// Where a job came from. Only its `strangers` can change, and they can only grow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub repo: String,
    /// The forge's own name for the repository, which outlasts a rename.
    pub repo_identity: String,
    pub kind: Kind,
    pub title: Untrusted,
    pub requested_by: String,
    /// The issue that the job is for, if it is for one.
    pub issue: Option<IssueOrigin>,
    /// The pull request, if the job reviews or revises one.
    pub pull: Option<PullOrigin>,
    /// For a submitted review: the commit that its range starts at.
    pub range_base: Option<Sha>,
    /// The people without write access who wrote part of the request.
    pub strangers: Vec<String>,
    /// What the forge could not say about the request.
    pub unknowns: Vec<String>,
    /// The keys of the comments, reviews and checks that asked for the job.
    #[serde(default)]
    pub commands: Vec<String>,
    /// People on the forge get notices about the job.
    #[serde(default)]
    pub notices: bool,
    /// The job is a revision that only merges the base branch into its pull request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub merges_the_base: bool,
    /// An operator submitted the job with no issue, and its repository is on a forge.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_submitted_to_a_forge: bool,
}

impl Origin {
    /// Returns the origin of a job that has no issue, no pull request and no strangers.
    pub fn new(
        repo: &str,
        repo_identity: &str,
        kind: Kind,
        title: Untrusted,
        requested_by: &str,
    ) -> Self {
        Self {
            repo: repo.into(),
            repo_identity: repo_identity.into(),
            kind,
            title,
            requested_by: requested_by.into(),
            issue: None,
            pull: None,
            range_base: None,
            strangers: Vec::new(),
            unknowns: Vec::new(),
            commands: Vec::new(),
            notices: false,
            merges_the_base: false,
            is_submitted_to_a_forge: false,
        }
    }

    /// Returns the number of the issue or pull request that the job is about.
    pub fn number(&self) -> Option<u64> {
        match self.subject()? {
            Subject::Issue(number) | Subject::Pull(number) => Some(number),
        }
    }

    /// Returns the issue or pull request that the job is about. Submitted work has neither.
    pub fn subject(&self) -> Option<Subject> {
        match (&self.issue, &self.pull) {
            (Some(issue), _) => Some(Subject::Issue(issue.number)),
            (None, Some(pull)) => Some(Subject::Pull(pull.number)),
            (None, None) => None,
        }
    }

    /// Returns true if the job's result goes to a forge, and not to a repository on this host.
    pub fn is_on_a_forge(&self) -> bool {
        self.subject().is_some() || self.is_submitted_to_a_forge
    }

    /// Returns true if the job's change becomes a new pull request.
    pub fn opens_a_pull_request(&self) -> bool {
        self.kind == Kind::Fix && self.is_on_a_forge()
    }

    /// Adds people without write access to those who wrote part of the request.
    pub fn add_strangers(&mut self, more: &[String]) {
        self.strangers.extend_from_slice(more);
        self.strangers.sort();
        self.strangers.dedup();
    }

    /// Returns the job's lane, if the job is about a pull request. See [`PullOrigin::lane`].
    pub fn lane(&self) -> Option<String> {
        Some(self.pull.as_ref()?.lane(&self.repo))
    }

    /// Returns the web address of the issue or pull request, if the forge gave one.
    pub fn url(&self) -> Option<&str> {
        match (&self.issue, &self.pull) {
            (Some(issue), _) => issue.url.as_deref(),
            (None, Some(pull)) => pull.url.as_deref(),
            (None, None) => None,
        }
    }

    /// Returns true if the job is about a pull request from a fork.
    pub fn is_fork(&self) -> bool {
        self.pull.as_ref().is_some_and(|pull| pull.fork)
    }

    /// Returns true if someone without write access may have written the request or the code.
    ///
    /// Nobody knows who can push to a fork. So a fork's code is a stranger's, whoever opened the
    /// pull request.
    pub fn involves_strangers(&self) -> bool {
        !self.strangers.is_empty() || self.is_fork()
    }
}

/// The pull request that a job is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullOrigin {
    pub number: u64,
    pub author: String,
    /// The forge that `author` is a login on. It is empty for a job of the first release.
    #[serde(default)]
    pub forge: ForgeId,
    /// The head is in a fork, or in a fork that was deleted.
    pub fork: bool,
    pub url: Option<String>,
}

impl PullOrigin {
    /// Returns what a job keeps of `pull`.
    pub fn of(pull: &Pull, forge: ForgeId) -> Self {
        Self {
            number: pull.issue.number,
            author: name_of(&pull.issue.author).into(),
            forge,
            fork: pull.fork,
            url: pull.issue.url.clone(),
        }
    }

    /// Returns the name of the lane for the jobs on this pull request.
    ///
    /// The jobs of one lane run one after another. So a pull request's results arrive in order,
    /// and the author of forks holds one slot at most. The same login on another forge may be
    /// another person, and has another lane.
    pub fn lane(&self, repo: &str) -> String {
        let lane = if self.fork {
            // The store's queries know a fork's lane by this prefix.
            format!("fork:{}/{}", self.forge, self.author)
        } else {
            format!("pull:{repo}#{}", self.number)
        };
        lane.to_lowercase()
    }
}

/// The issue that a job is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IssueOrigin {
    pub number: u64,
    /// The label that asked for the job. It is empty if an operator submitted the issue.
    pub label: String,
    /// The id of the event that applied the label.
    pub labelling: u64,
    pub url: Option<String>,
    /// If an operator submitted the issue: the time, by the forge's clock, of the text they took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submitted_at: Option<Timestamp>,
}
