//! The exact writes that a run earned.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    claim::Claim,
    ids::{Digest, Sha},
    job::{Approval, Base, Job, State},
    posted,
};

/// Stands for the number of the pull request, in the one text that holds no outside words.
pub const PULL_REQUEST_SLOT: &str = "{pull_request}";
const MAX_TITLE: usize = 160;
const MAX_MESSAGE: usize = 8 << 10;
const MAX_SUMMARY: usize = 16 << 10;

/// All that the digest covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub repo: String,
    pub repo_identity: String,
    /// The parent of the commit, and the branch that it must still be on.
    pub base: Base,
    pub actions: Vec<Action>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Action {
    Push {
        branch: String,
        commit: Sha,
        message: String,
    },
    OpenPullRequest {
        head: String,
        base: String,
        title: String,
        body: String,
    },
    /// The last line of the body is a marker, by which the comment is found again.
    Comment {
        number: u64,
        body: String,
    },
    CloseIssue {
        number: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum CloseIssue {
    OnPublish,
    OnMerge,
}

/// What a write made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// A branch name or an address.
    pub made: String,
    pub pull_request: Option<u64>,
}

/// What the plan's commit changes, as read from that commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    pub files: Vec<ChangedFile>,
    /// What the worker left that is not in the commit, or is there in a surprising form.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    pub old_path: Option<String>,
    pub change: Change,
    /// Lines added and removed. Absent for a binary file.
    pub lines: Option<(u64, u64)>,
    /// Its bytes in the plan's patch.
    pub patch: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Added,
    Modified,
    Deleted,
    Renamed,
    Retyped,
}

impl Plan {
    pub fn for_fix(job: &Job, claim: &Claim, commit: Sha, close: CloseIssue, installation: &str) -> Self {
        let base = job.progress.base.clone();
        let branch = match job.origin.number() {
            Some(number) => format!("cordon/issue-{number}-{commit:.10}"),
            None => format!("cordon/job-{}-{commit:.10}", job.id),
        };
        let marker = format!("<!-- cordon:{installation}:{}:{commit} -->", job.id);
        let mut actions =
            vec![Action::Push { branch: branch.clone(), commit, message: commit_message(job, claim) }];
        if let Some(number) = job.origin.number() {
            let link = if close == CloseIssue::OnMerge { "Closes" } else { "For" };
            let mut body = format!("{link} #{number}. A coding agent wrote this change in a Cordon run.");
            let summary = posted::quoted(&claim.summary, MAX_SUMMARY);
            if !summary.is_empty() {
                body += &format!("\n\nIn its own words, which Cordon has not checked:\n\n{summary}");
            }
            let title = title(job, claim);
            actions.push(Action::OpenPullRequest { head: branch, base: base.branch.clone(), title, body });
            let body = format!("Cordon opened #{PULL_REQUEST_SLOT} for this issue.\n\n{marker}");
            actions.push(Action::Comment { number, body });
            actions.extend((close == CloseIssue::OnPublish).then_some(Action::CloseIssue { number }));
        }
        Self { repo: job.origin.repo.clone(), repo_identity: job.origin.repo_identity.clone(), base, actions }
    }

    pub fn seal(&self) -> SealedPlan {
        let json = serde_json::to_string(self).expect("a plan has only strings and numbers");
        SealedPlan { digest: Digest::of(&json), json }
    }
}

pub fn commit_message(job: &Job, claim: &Claim) -> String {
    let message = posted::plain(&claim.commit_message, MAX_MESSAGE);
    if message.is_empty() { title(job, claim) } else { message }
}

fn title(job: &Job, claim: &Claim) -> String {
    [&claim.pull_request_title, &claim.commit_message, &job.origin.title]
        .into_iter()
        .map(|text| posted::one_line(text, MAX_TITLE))
        .find(|title| !title.is_empty())
        .unwrap_or_else(|| format!("Cordon job {}", job.id))
}

/// A plan as it is stored: the bytes that its digest was taken of.
#[derive(Clone, Debug)]
pub struct SealedPlan {
    pub digest: Digest,
    pub json: String,
}

impl SealedPlan {
    /// `None` if the bytes are not those that the digest names.
    pub fn open(&self) -> Option<Plan> {
        serde_json::from_str(&self.json).ok().filter(|_| Digest::of(&self.json) == self.digest)
    }
}

/// The only thing that the publisher writes from.
pub struct ApprovedPlan {
    digest: Digest,
    plan: Plan,
    approval: Approval,
}

impl ApprovedPlan {
    pub fn check(job: &Job, sealed: &SealedPlan) -> Option<Self> {
        let progress = &job.progress;
        let named = progress.state == State::Publishing && progress.plan.as_ref() == Some(&sealed.digest);
        let approval = progress.approval.filter(|_| named)?;
        Some(Self { digest: sealed.digest.clone(), plan: sealed.open()?, approval })
    }

    pub fn digest(&self) -> &Digest {
        &self.digest
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn approval(&self) -> Approval {
        self.approval
    }
}
