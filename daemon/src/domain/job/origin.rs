//! Where a job came from.

use serde::{Deserialize, Serialize};

use super::kind::Kind;
use crate::domain::{
    facts::{Pull, name_of},
    ids::{ForgeId, Sha, Subject},
    text::untrusted::Untrusted,
};

/// Where a job came from. This never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub repo: String,
    /// The forge's own name for the repository, which outlasts a rename.
    pub repo_identity: String,
    pub kind: Kind,
    pub title: Untrusted,
    pub requested_by: String,
    /// For a job that a label asked for.
    pub issue: Option<IssueOrigin>,
    /// For a review or a revision of a pull request.
    pub pull: Option<PullOrigin>,
    /// For a submitted review: the commit that its range starts at.
    pub range_base: Option<Sha>,
    /// Those without write access who wrote part of the request.
    pub strangers: Vec<String>,
    /// What the forge could not tell us about the request.
    pub unknowns: Vec<String>,
    /// The keys of the comments, reviews and checks that asked for it.
    #[serde(default)]
    pub commands: Vec<String>,
    /// People on the forge are told how it fares.
    #[serde(default)]
    pub notices: bool,
}

impl Origin {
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
        }
    }

    pub fn number(&self) -> Option<u64> {
        self.issue
            .as_ref()
            .map(|issue| issue.number)
            .or(self.pull.as_ref().map(|pull| pull.number))
    }

    /// Returns the issue or pull request that the job is about. Submitted work has neither.
    pub fn subject(&self) -> Option<Subject> {
        match (&self.issue, &self.pull) {
            (Some(issue), _) => Some(Subject::Issue(issue.number)),
            (None, Some(pull)) => Some(Subject::Pull(pull.number)),
            (None, None) => None,
        }
    }

    /// Returns the job's lane, if the job is about a pull request. See [`PullOrigin::lane`].
    pub fn lane(&self) -> Option<String> {
        let forge = ForgeId::of_repository(&self.repo_identity);
        Some(self.pull.as_ref()?.lane(&forge, &self.repo))
    }

    pub fn url(&self) -> Option<&str> {
        self.issue
            .as_ref()
            .map(|issue| &issue.url)
            .or(self.pull.as_ref().map(|pull| &pull.url))?
            .as_deref()
    }

    pub fn is_fork(&self) -> bool {
        self.pull.as_ref().is_some_and(|pull| pull.fork)
    }

    /// Nobody knows who can push to a fork, so its code is a stranger's whoever opened the pull request.
    pub fn involves_strangers(&self) -> bool {
        !self.strangers.is_empty() || self.is_fork()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullOrigin {
    pub number: u64,
    pub author: String,
    pub fork: bool,
    pub url: Option<String>,
}

impl PullOrigin {
    pub fn of(pull: &Pull) -> Self {
        Self {
            number: pull.issue.number,
            author: name_of(&pull.issue.author).into(),
            fork: pull.fork,
            url: pull.issue.url.clone(),
        }
    }

    /// Returns the name of the lane for the jobs on this pull request.
    ///
    /// The jobs of one lane run one after another. So a pull request's results arrive in order,
    /// and the author of forks holds one slot at most. The same login on another forge may be
    /// another person, and has another lane.
    pub fn lane(&self, forge: &ForgeId, repo: &str) -> String {
        let lane = if self.fork {
            // The store's queries know a fork's lane by this prefix.
            format!("fork:{forge}/{}", self.author)
        } else {
            format!("pull:{repo}#{}", self.number)
        };
        lane.to_lowercase()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IssueOrigin {
    pub number: u64,
    pub label: String,
    /// The id of the event that applied the label.
    pub labelling: u64,
    pub url: Option<String>,
}
