//! What a forge reports, in terms that fit any forge. `policy` decides what follows from it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{job::base::Base, text::untrusted::Untrusted};

/// The login of whoever did something, or `None` if the forge no longer knows.
pub type Person = Option<String>;

/// Returns the person's login, or words that stand in for a deleted account.
pub fn name_of(person: &Person) -> &str {
    person.as_deref().unwrap_or("a deleted account")
}

/// Whether a person can push to a repository.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// The person can push.
    Writer,
    /// The person cannot push.
    Stranger,
    /// The forge does not tell. The text says which right Cordon lacks.
    Unknown(String),
}

impl Access {
    /// Returns the access of a person about whom the forge has given a clear answer.
    pub fn known(can_push: bool) -> Self {
        if can_push {
            Self::Writer
        } else {
            Self::Stranger
        }
    }
}

/// An issue, or the part of a pull request that is like an issue.
#[derive(Clone, Debug)]
pub struct Issue {
    pub number: u64,
    pub open: bool,
    pub labels: Vec<String>,
    pub title: Untrusted,
    pub body: Untrusted,
    pub author: Person,
    pub url: Option<String>,
    /// When the issue last changed in any way.
    pub updated_at: Option<Timestamp>,
}

impl Issue {
    /// Returns true if the issue has `label`, in upper or lower case.
    pub fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|name| same_label(name, label))
    }
}

/// A pull request, open or closed.
#[derive(Clone, Debug)]
pub struct Pull {
    /// What the pull request has in common with an issue.
    pub issue: Issue,
    /// The head commit, and the branch that it would be merged into.
    pub revision: Base,
    pub draft: bool,
    /// The head is in a fork, or in a fork that was deleted.
    pub fork: bool,
    pub head_branch: String,
    pub merged: bool,
    pub opened_at: Option<Timestamp>,
}

/// Returns true if two names mean the same label. Case does not matter.
pub fn same_label(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// The latest time that a label was applied.
#[derive(Clone, Debug)]
pub struct Labelling {
    /// The id of the event. A later labelling has a higher id.
    pub id: u64,
    pub by: Person,
    pub at: Timestamp,
}

/// An issue's edits and comments.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The changes to the title or the body.
    pub edits: Vec<Edit>,
    /// False if the forge could not say who edited the body.
    pub edits_complete: bool,
    /// When the issue last changed in any way. Only a forge that never lists edits gives this.
    pub changed_at: Option<Timestamp>,
    /// The comments, oldest first.
    pub comments: Vec<Comment>,
}

/// A change to an issue's title or body.
#[derive(Clone, Debug)]
pub struct Edit {
    pub by: Person,
    pub at: Timestamp,
}

/// A comment on an issue or a pull request, or the text of a review.
#[derive(Clone, Debug)]
pub struct Comment {
    pub id: u64,
    pub by_a_bot: bool,
    pub author: Person,
    pub body: Untrusted,
    /// When the comment was made or last edited.
    pub written_at: Timestamp,
}

/// A review on the forge: what somebody said of a pull request as a whole.
#[derive(Clone, Debug)]
pub struct PeerReview {
    pub comment: Comment,
    /// True if the review requests changes, and false if it approves. `None` if it only comments.
    pub requests_changes: Option<bool>,
    /// The review had a verdict, and the forge marks it as dismissed.
    pub is_dismissed: bool,
}

/// A conversation on one line of a pull request's code.
///
/// A plan's digest covers the JSON of this type, so the order of its fields must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// The id of the comment that began the thread.
    pub id: u64,
    pub path: String,
    pub line: Option<u64>,
    /// The line is one of the file before the change. Only a forge that needs this says so.
    pub is_on_the_old_side: bool,
}

/// A comment on a pull request's code.
#[derive(Clone, Debug)]
pub struct LineComment {
    pub thread: Thread,
    pub comment: Comment,
    /// The text of the review that the comment came with, if the forge gave that too.
    pub review: Untrusted,
}

/// What the forge's CI says about a commit.
#[derive(Default)]
pub struct Checks {
    /// The checks that failed, among those that Cordon may read.
    pub failed: Vec<FailedCheck>,
    /// A message for each kind of check that Cordon may not read, with the remedy.
    pub unreadable: Vec<String>,
}

/// A check of the forge's CI that failed on a commit.
#[derive(Clone, Debug)]
pub struct FailedCheck {
    pub name: String,
    /// What the check says about its failure.
    pub report: Untrusted,
    /// The forge's number for the check, if the check is more than a status.
    pub id: Option<u64>,
    /// The address of the check's page. Whoever set the status chose it, so it is never fetched.
    pub link: Option<String>,
}

/// What the forge's CI has kept of a failed check.
#[derive(Default)]
pub struct CheckDetails {
    /// The messages that the check put on lines of the code, each with its place.
    pub annotations: Vec<Untrusted>,
    /// The last part of the check's log, or why that cannot be read. Most statuses have no log.
    pub log: Option<Result<Untrusted, String>>,
}
