//! An operator's changes to the text of a plan. They are the operator's own words, so mentions and keywords stay.

use super::{Action, MARKER, Plan};
use crate::domain::{ids::Sha, text::printable::printable};

/// What is absent stays as it is.
pub struct Edit {
    pub commit_message: Option<String>,
    pub title: Option<String>,
    pub body: Option<String>,
}

impl Edit {
    /// Returns the text as it would be published, or what is wrong with it.
    pub fn cleaned(self) -> Result<Self, String> {
        let clean = |text: Option<String>, what: &str, bytes: std::ops::RangeInclusive<usize>| {
            let Some(text) = text.map(|text| printable(&text).trim().to_owned()) else {
                return Ok(None);
            };
            if !bytes.contains(&text.len()) {
                Err(format!(
                    "the {what} has {} bytes\nGive it {} to {}.",
                    text.len(),
                    bytes.start(),
                    bytes.end()
                ))
            } else if text.contains(MARKER) {
                Err(format!(
                    "the {what} has one of Cordon's own markers\nRemove `{MARKER}`."
                ))
            } else {
                Ok(Some(text))
            }
        };
        Ok(Self {
            commit_message: clean(self.commit_message, "commit message", 1..=60_000)?,
            title: clean(
                self.title.map(|title| title.replace('\n', " ")),
                "title",
                1..=256,
            )?,
            body: clean(self.body, "pull request's text", 0..=60_000)?,
        })
    }

    /// `new` is the commit with the edited message. The branch's name and the comment's marker follow it.
    pub fn apply(&self, mut plan: Plan, old: &Sha, new: &Sha) -> Plan {
        let renamed = |branch: &str| branch.replace(&format!("{old:.10}"), &format!("{new:.10}"));
        let set = |text: &mut String, edited: &Option<String>| {
            edited.iter().for_each(|edited| text.clone_from(edited))
        };
        for action in &mut plan.actions {
            match action {
                Action::Push {
                    branch,
                    commit,
                    message,
                    ..
                } => {
                    (*branch, *commit) = (renamed(branch), new.clone());
                    set(message, &self.commit_message);
                }
                Action::OpenPullRequest {
                    head, title, body, ..
                } => {
                    *head = renamed(head);
                    set(title, &self.title);
                    set(body, &self.body);
                }
                Action::Comment { body, .. } => *body = body.replace(old.as_str(), new.as_str()),
                _ => {}
            }
        }
        plan
    }
}
