//! The writes that Cordon can make to a forge.
//!
//! A plan's digest covers the JSON of these types, so the order of their fields must not change.

use serde::{Deserialize, Serialize};

use crate::domain::{
    facts::Thread,
    ids::{Digest, Sha},
    text::posted,
};

/// Stands for the number of the pull request, in the one text that holds no outside words.
pub(super) const PULL_REQUEST_SLOT: &str = "{pull_request}";
/// Stands for the reason that an operator gave to override a mutation violation.
pub const OVERRIDE_SLOT: &str = "{override_reason}";
/// The name of a review's commit status.
pub const STATUS_CONTEXT: &str = "cordon/review";
const MAX_OVERRIDE_REASON: usize = 4000;

/// One write to a forge.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Action {
    /// Pushes one commit to a branch.
    Push {
        branch: String,
        commit: Sha,
        message: String,
        /// The tip that the branch must have. Without one, the branch must not exist.
        #[serde(skip_serializing_if = "Option::is_none")]
        onto: Option<Sha>,
    },
    /// Opens a pull request from the branch `head` to the branch `base`.
    OpenPullRequest {
        head: String,
        base: String,
        title: String,
        body: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        draft: bool,
    },
    /// Labels the pull request that the plan opens. `number` is 0 until `filled` sets it.
    AddLabels { number: u64, labels: Vec<String> },
    /// Asks people to review that pull request. `number` is 0 until `filled` sets it.
    RequestReviews { number: u64, reviewers: Vec<String> },
    /// Adds a comment. The last line of `body` is a marker, by which the comment is found again.
    Comment { number: u64, body: String },
    /// Closes the issue that asked for the job.
    CloseIssue { number: u64 },
    /// Reopens an issue. Only a notice does this, and never a plan.
    ReopenIssue { number: u64 },
    /// Replaces the text of the comment that an earlier review made, if that is still there.
    StickyComment { number: u64, body: String },
    /// Comments on lines, in a review that neither approves nor requests changes.
    InlineComments {
        number: u64,
        commit: Sha,
        body: String,
        comments: Vec<InlineComment>,
    },
    /// Adds a comment to a review thread. The last line of `body` is a marker.
    Reply {
        number: u64,
        thread: Thread,
        body: String,
    },
    /// Puts a reaction on a comment. Only a notice does this, and never a plan.
    React {
        comment: u64,
        is_on_a_line: bool,
        reaction: Reaction,
    },
    /// Sets the commit status that is named `STATUS_CONTEXT`.
    SetStatus {
        commit: Sha,
        passing: bool,
        description: String,
    },
}

/// A reaction, by the name that the forges have for it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reaction {
    /// Cordon has taken the comment on.
    Eyes,
    /// Cordon has not, and has used up its replies for the hour.
    Confused,
}

/// A finding, as a comment on one line of a diff.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InlineComment {
    pub path: String,
    pub line: u32,
    pub body: String,
    /// The finding's key, which keeps a later review from posting the finding again.
    pub key: Digest,
    /// The first line, if the comment is about several. `line` is then the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_line: Option<u32>,
}

impl Action {
    /// Returns true if the forge would accept this write twice.
    ///
    /// A forge refuses a second branch or pull request by itself.
    pub fn could_be_doubled(&self) -> bool {
        match self {
            Self::Comment { .. }
            | Self::StickyComment { .. }
            | Self::InlineComments { .. }
            | Self::Reply { .. } => true,

            Self::Push { .. }
            | Self::OpenPullRequest { .. }
            | Self::AddLabels { .. }
            | Self::RequestReviews { .. }
            | Self::CloseIssue { .. }
            | Self::ReopenIssue { .. }
            | Self::React { .. }
            | Self::SetStatus { .. } => false,
        }
    }

    /// Returns true if a forge may refuse this write only because it has been made already.
    pub fn may_be_refused_as_a_repeat(&self) -> bool {
        matches!(
            self,
            Self::Push { .. } | Self::OpenPullRequest { .. } | Self::CloseIssue { .. }
        )
    }

    /// Returns a few words for the write, to follow "no" or "skipped the".
    pub fn noun(&self) -> String {
        match self {
            Self::Push { branch, .. } => format!("push to {branch}"),
            Self::OpenPullRequest { .. } => "pull request".into(),
            Self::AddLabels { .. } => "labels".into(),
            Self::RequestReviews { .. } => "reviewers".into(),
            Self::Comment { number, .. } | Self::StickyComment { number, .. } => {
                format!("comment on #{number}")
            }
            Self::CloseIssue { number } => format!("closing of #{number}"),
            Self::ReopenIssue { number } => format!("reopening of #{number}"),
            Self::InlineComments { .. } => "inline comments".into(),
            Self::Reply { .. } => "reply in a thread".into(),
            Self::React { .. } => "reaction".into(),
            Self::SetStatus { .. } => format!("status {STATUS_CONTEXT}"),
        }
    }

    /// Fills in the only two things that a plan leaves open.
    ///
    /// A slot comes before any outside text, so only its first occurrence is replaced.
    pub fn filled(mut self, pull_request: Option<u64>, override_reason: Option<&str>) -> Self {
        if let Self::AddLabels { number, .. } | Self::RequestReviews { number, .. } = &mut self {
            *number = pull_request.unwrap_or_default();
        }

        if let Self::Comment { body, .. } | Self::StickyComment { body, .. } = &mut self {
            if let Some(number) = pull_request {
                *body = body.replacen(PULL_REQUEST_SLOT, &number.to_string(), 1);
            }
            if let Some(reason) = override_reason {
                let reason = posted::inline(&reason.into(), MAX_OVERRIDE_REASON);
                *body = body.replacen(OVERRIDE_SLOT, &reason, 1);
            }
        }
        self
    }

    /// Returns the texts of this write that were rendered from a worker's Markdown.
    pub(super) fn rendered_texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::OpenPullRequest { title, body, .. } => vec![title, body],
            Self::Comment { body, .. }
            | Self::StickyComment { body, .. }
            | Self::Reply { body, .. } => vec![body],
            Self::InlineComments { comments, .. } => comments
                .iter_mut()
                .map(|comment| &mut comment.body)
                .collect(),

            Self::Push { .. }
            | Self::AddLabels { .. }
            | Self::RequestReviews { .. }
            | Self::ReopenIssue { .. }
            | Self::CloseIssue { .. }
            | Self::React { .. }
            | Self::SetStatus { .. } => Vec::new(),
        }
    }
}
