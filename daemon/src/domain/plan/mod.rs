//! The exact writes that a run earned.

pub mod edit;
pub mod inspection;
pub mod proposal;
pub mod worker_result;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    ids::{Digest, Sha},
    job::{Approval, Base, Job, State},
    review::Review,
    text::{posted, secrets::Scanner},
};

/// Stands for the number of the pull request, in the one text that holds no outside words.
pub(super) const PULL_REQUEST_SLOT: &str = "{pull_request}";
/// Stands for the reason that an operator gave to override a mutation violation.
pub const OVERRIDE_SLOT: &str = "{override_reason}";
/// How the last line of each of our posts starts, and that of the comment that reviews update.
pub const MARKER: &str = "<!-- cordon:";
pub const STICKY_MARKER: &str = "<!-- cordon:review:";
pub const ANALYSIS_MARKER: &str = "<!-- cordon:analysis:";
const MAX_OVERRIDE: usize = 4000;
/// The name of a review's commit status.
pub const STATUS_CONTEXT: &str = "cordon/review";

/// All that the digest covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub repo: String,
    pub repo_identity: String,
    /// For a fix, the commit's parent and the branch that it must still be on. For a review, what was reviewed.
    pub base: Base,
    /// Of the whole review, which may hold more than is posted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Digest>,
    /// A fix's commit, if it is for the operator only and no action names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<Sha>,
    pub actions: Vec<Action>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Action {
    Push {
        branch: String,
        commit: Sha,
        message: String,
        /// The tip that the branch must have. Without one, the branch must not exist.
        #[serde(skip_serializing_if = "Option::is_none")]
        onto: Option<Sha>,
    },
    OpenPullRequest {
        head: String,
        base: String,
        title: String,
        body: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        draft: bool,
    },
    /// In a plan these two have the number 0, which stands for the pull request that it opens.
    AddLabels {
        number: u64,
        labels: Vec<String>,
    },
    RequestReviews {
        number: u64,
        reviewers: Vec<String>,
    },
    /// The last line of the body is a marker, by which the comment is found again.
    Comment {
        number: u64,
        body: String,
    },
    CloseIssue {
        number: u64,
    },
    /// Only a notice does this.
    ReopenIssue {
        number: u64,
    },
    /// Replaces the text of the comment that an earlier review made, if that is still there.
    StickyComment {
        number: u64,
        body: String,
    },
    /// A review that neither approves nor requests changes.
    InlineComments {
        number: u64,
        commit: Sha,
        body: String,
        comments: Vec<InlineComment>,
    },
    SetStatus {
        commit: Sha,
        passing: bool,
        description: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InlineComment {
    pub path: String,
    pub line: u32,
    pub body: String,
    /// The finding's key.
    pub key: Digest,
}

impl Action {
    /// Whether the forge would take it twice. It refuses a second branch or pull request by itself.
    pub fn could_be_doubled(&self) -> bool {
        matches!(
            self,
            Self::Comment { .. } | Self::StickyComment { .. } | Self::InlineComments { .. }
        )
    }

    /// Whether the rest of a plan goes on when the forge refuses it. One line that it cannot place fails all inline
    /// comments, and the review's comment has every finding.
    pub fn can_be_forgone(&self) -> bool {
        matches!(
            self,
            Self::InlineComments { .. } | Self::AddLabels { .. } | Self::RequestReviews { .. }
        )
    }

    /// Fills in the only two things that a plan leaves open. Each slot comes before any outside text.
    pub fn filled(mut self, pull_request: Option<u64>, override_reason: Option<&str>) -> Self {
        if let Self::AddLabels { number, .. } | Self::RequestReviews { number, .. } = &mut self {
            *number = pull_request.unwrap_or_default();
        }
        if let Self::Comment { body, .. } | Self::StickyComment { body, .. } = &mut self {
            if let Some(number) = pull_request {
                *body = body.replacen(PULL_REQUEST_SLOT, &number.to_string(), 1);
            }
            if let Some(reason) = override_reason {
                *body = body.replacen(
                    OVERRIDE_SLOT,
                    &posted::inline(&reason.into(), MAX_OVERRIDE),
                    1,
                );
            }
        }
        self
    }
}

/// A post's last line.
pub fn marker_of(body: &str) -> &str {
    body.trim_end().lines().next_back().unwrap_or_default()
}

pub fn is_our_post(body: &str) -> bool {
    marker_of(body).starts_with(MARKER)
}

/// What a write made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// A branch name or an address.
    pub made: String,
    pub pull_request: Option<u64>,
    /// The forge refused it, and the plan does without.
    #[serde(default)]
    pub forgone: bool,
}

impl Receipt {
    pub fn of(made: String) -> Self {
        Self {
            made,
            pull_request: None,
            forgone: false,
        }
    }
}

/// What the plan's commit changes, or what was reviewed, as read from the commits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    pub files: Vec<ChangedFile>,
    /// What the worker left that is not in the commit, or is there in a surprising form.
    pub remarks: Vec<String>,
    #[serde(default)]
    pub adds_a_secret: bool,
    /// For a worker's change: whether it touched no boundary.
    pub clean: Option<bool>,
    /// How it differs from the attempt before it, if that had the same base.
    pub since: Option<Vec<ChangedFile>>,
    pub review: Option<Review>,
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
    /// In octal. Empty on the side where the file is absent.
    #[serde(default)]
    pub old_mode: String,
    #[serde(default)]
    pub new_mode: String,
    /// An added line has characters that take no room, or reorder text.
    #[serde(default)]
    pub invisible: bool,
}

impl ChangedFile {
    /// Whether it has new content that a diff does not show. One NUL byte makes a script so.
    pub fn is_unreadable(&self) -> bool {
        self.lines.is_none() && self.change != Change::Deleted
    }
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
    pub fn closes_its_issue(&self) -> bool {
        self.actions
            .iter()
            .any(|action| matches!(action, Action::CloseIssue { .. }))
    }

    /// The commit that it makes, if it makes one.
    pub fn commit(&self) -> Option<&Sha> {
        match self.actions.first() {
            Some(Action::Push { commit, .. }) => Some(commit),
            _ => self.proposal.as_ref(),
        }
    }

    pub fn for_the_operator(job: &Job, commit: Sha) -> Self {
        Self {
            proposal: Some(commit),
            ..Self::new(job, None, Vec::new())
        }
    }

    pub fn for_review(job: &Job, review: &Review, actions: Vec<Action>) -> Self {
        Self::new(job, Some(Digest::of(json(&(job.run(), review)))), actions)
    }

    pub(super) fn new(job: &Job, review: Option<Digest>, actions: Vec<Action>) -> Self {
        let (repo, repo_identity) = (job.origin.repo.clone(), job.origin.repo_identity.clone());
        Self {
            repo,
            repo_identity,
            base: job.progress.base.clone(),
            review,
            proposal: None,
            actions,
        }
    }

    /// Rendering can put a secret together, from entities or across markup. So the finished text is masked as well.
    pub fn mask(&mut self, scanner: &Scanner) -> Option<&'static str> {
        let texts = self.actions.iter_mut().flat_map(|action| match action {
            Action::OpenPullRequest { title, body, .. } => vec![title, body],
            Action::Comment { body, .. } | Action::StickyComment { body, .. } => vec![body],
            Action::InlineComments { comments, .. } => comments
                .iter_mut()
                .map(|comment| &mut comment.body)
                .collect(),
            Action::Push { .. }
            | Action::AddLabels { .. }
            | Action::RequestReviews { .. }
            | Action::ReopenIssue { .. }
            | Action::CloseIssue { .. }
            | Action::SetStatus { .. } => Vec::new(),
        });
        texts.fold(None, |found, text| scanner.mask(text).or(found))
    }

    pub fn seal(&self) -> SealedPlan {
        let json = json(self);
        SealedPlan {
            digest: Digest::of(&json),
            json,
        }
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a plan has only strings and numbers")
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
        serde_json::from_str(&self.json)
            .ok()
            .filter(|_| Digest::of(&self.json) == self.digest)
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
        let named = progress.state == State::Publishing
            && progress.gate.plan.as_ref() == Some(&sealed.digest);
        let approval = progress.gate.approval.filter(|_| named)?;
        Some(Self {
            digest: sealed.digest.clone(),
            plan: sealed.open()?,
            approval,
        })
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
