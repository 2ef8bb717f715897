//! What a forge reports, in terms that fit any forge. `policy` decides what follows from it.

use jiff::Timestamp;

use super::{job::Base, text::untrusted::Untrusted};

/// The login of whoever did something, or `None` if the forge no longer knows.
pub type Person = Option<String>;

pub fn name_of(person: &Person) -> &str {
    person.as_deref().unwrap_or("a deleted account")
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub number: u64,
    pub open: bool,
    pub labels: Vec<String>,
    pub title: Untrusted,
    pub body: Untrusted,
    pub author: Person,
    pub url: Option<String>,
    pub updated_at: Option<Timestamp>,
}

impl Issue {
    pub fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|name| same_label(name, label))
    }
}

#[derive(Clone, Debug)]
pub struct Pull {
    /// What it has in common with an issue.
    pub issue: Issue,
    /// Its head, and its base branch.
    pub revision: Base,
    pub draft: bool,
    /// Also if the fork was deleted.
    pub fork: bool,
    pub head_branch: String,
    pub merged: bool,
    pub opened_at: Option<Timestamp>,
}

pub fn same_label(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// The latest time that a label was applied.
#[derive(Clone, Debug)]
pub struct Labelling {
    pub id: u64,
    pub by: Person,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Changes to the title or the body.
    pub edits: Vec<Edit>,
    /// False if the forge could not say who edited the body.
    pub edits_complete: bool,
    /// Where it never says: when the issue last changed in any way.
    pub changed_at: Option<Timestamp>,
    /// Oldest first.
    pub comments: Vec<Comment>,
}

#[derive(Clone, Debug)]
pub struct Edit {
    pub by: Person,
    pub at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Comment {
    pub id: u64,
    pub by_a_bot: bool,
    pub author: Person,
    pub body: Untrusted,
    /// When it was made or last edited.
    pub written_at: Timestamp,
}

/// What somebody said of a pull request as a whole.
#[derive(Clone, Debug)]
pub struct PeerReview {
    pub comment: Comment,
    /// `None` if it only comments.
    pub requests_changes: Option<bool>,
}

/// A comment on a pull request's code, in a thread that is not resolved.
#[derive(Clone, Debug)]
pub struct LineComment {
    pub path: String,
    pub line: Option<u64>,
    pub comment: Comment,
    /// The text of the review that it came with.
    pub review: Untrusted,
}

#[derive(Clone, Debug)]
pub struct FailedCheck {
    pub name: String,
    pub report: Untrusted,
}
