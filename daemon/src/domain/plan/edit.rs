//! An operator's changes to the text of a plan.
//!
//! The text is the operator's own, so its mentions and closing keywords stay.

use std::ops::RangeInclusive;

use super::{action::Action, marker::MARKER, record::Plan};
use crate::domain::{ids::Sha, text::printable::printable};

const MESSAGE_BYTES: RangeInclusive<usize> = 1..=60_000;
const TITLE_BYTES: RangeInclusive<usize> = 1..=256;
const BODY_BYTES: RangeInclusive<usize> = 0..=60_000;

/// New texts for a plan. A text that is `None` stays as it is.
pub struct Edit {
    pub commit_message: Option<String>,
    /// The pull request's title.
    pub title: Option<String>,
    /// The pull request's text.
    pub body: Option<String>,
}

impl Edit {
    /// Returns the texts as they would be published, or a message that says what is wrong.
    pub fn cleaned(self) -> Result<Self, String> {
        let title = self.title.map(|title| title.replace('\n', " "));
        Ok(Self {
            commit_message: clean(self.commit_message, "commit message", MESSAGE_BYTES)?,
            title: clean(title, "title", TITLE_BYTES)?,
            body: clean(self.body, "pull request's text", BODY_BYTES)?,
        })
    }

    /// Returns `plan` with the new texts.
    ///
    /// `new` is the commit that has the edited message. It takes the place of `old`, also in the
    /// branch's name and in the comment's marker.
    pub fn apply(&self, mut plan: Plan, old: &Sha, new: &Sha) -> Plan {
        let rename = |branch: &str| branch.replace(&format!("{old:.10}"), &format!("{new:.10}"));

        for action in &mut plan.actions {
            match action {
                Action::Push {
                    branch,
                    commit,
                    message,
                    ..
                } => {
                    *branch = rename(branch);
                    *commit = new.clone();
                    replace_if_edited(message, self.commit_message.as_deref());
                }
                Action::OpenPullRequest {
                    head, title, body, ..
                } => {
                    *head = rename(head);
                    replace_if_edited(title, self.title.as_deref());
                    replace_if_edited(body, self.body.as_deref());
                }
                Action::Comment { body, .. } => *body = body.replace(old.as_str(), new.as_str()),

                Action::AddLabels { .. }
                | Action::RequestReviews { .. }
                | Action::CloseIssue { .. }
                | Action::ReopenIssue { .. }
                | Action::StickyComment { .. }
                | Action::InlineComments { .. }
                | Action::SetStatus { .. } => {}
            }
        }
        plan
    }
}

fn clean(
    text: Option<String>,
    name: &str,
    allowed_bytes: RangeInclusive<usize>,
) -> Result<Option<String>, String> {
    let Some(text) = text else {
        return Ok(None);
    };
    let text = printable(&text).trim().to_owned();

    if !allowed_bytes.contains(&text.len()) {
        return Err(format!(
            "the {name} has {} bytes\nGive it {} to {}.",
            text.len(),
            allowed_bytes.start(),
            allowed_bytes.end()
        ));
    }
    if text.contains(MARKER) {
        return Err(format!(
            "the {name} has one of Cordon's own markers\nRemove `{MARKER}`."
        ));
    }
    Ok(Some(text))
}

fn replace_if_edited(text: &mut String, edited: Option<&str>) {
    if let Some(edited) = edited {
        *text = edited.into();
    }
}
