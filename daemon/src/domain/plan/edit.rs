//! An operator's changes to the text of a plan.
//!
//! The text of a change is then the operator's own, so its mentions and closing keywords stay.

use std::ops::RangeInclusive;

use super::{
    action::Action,
    marker::{MARKER, marker_of},
    proposal::with_notes_of,
    record::Plan,
};
use crate::domain::{
    ids::Sha,
    job::progress::Approval,
    review::finding::{Review, Verdict},
    text::printable::printable,
};

const MESSAGE_BYTES: RangeInclusive<usize> = 1..=60_000;
const TITLE_BYTES: RangeInclusive<usize> = 1..=256;
const BODY_BYTES: RangeInclusive<usize> = 0..=60_000;

/// New texts for a plan. A text that is `None` stays as it is.
#[derive(Default)]
pub struct Edit {
    pub commit_message: Option<String>,
    /// The pull request's title.
    pub title: Option<String>,
    /// The pull request's text, a revision's comment, an analysis, or a review's summary.
    pub body: Option<String>,
    /// The findings to remove, counted from 1.
    pub drop_findings: Vec<usize>,
    pub reworded_findings: Vec<RewordedFinding>,
    /// The replies in review threads to remove, counted from 1.
    pub drop_replies: Vec<usize>,
}

/// New texts for one finding of a review. A text that is `None` stays as it is.
pub struct RewordedFinding {
    /// The finding's place in the review, counted from 1.
    pub number: usize,
    pub title: Option<String>,
    pub body: Option<String>,
}

impl Edit {
    /// Returns the texts as they would be published, or a message that says what is wrong.
    pub fn cleaned(self) -> Result<Self, String> {
        let clean_title = |title: Option<String>| {
            clean(title.map(|it| it.replace('\n', " ")), "title", TITLE_BYTES)
        };

        let mut reworded_findings = Vec::new();
        for finding in self.reworded_findings {
            reworded_findings.push(RewordedFinding {
                number: finding.number,
                title: clean_title(finding.title)?,
                body: clean(finding.body, "finding's text", BODY_BYTES)?,
            });
        }
        Ok(Self {
            commit_message: clean(self.commit_message, "commit message", MESSAGE_BYTES)?,
            title: clean_title(self.title)?,
            body: clean(self.body, "text", BODY_BYTES)?,
            drop_findings: self.drop_findings,
            reworded_findings,
            drop_replies: self.drop_replies,
        })
    }

    /// Returns every new text.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let findings = self.reworded_findings.iter();
        let of_findings = findings.flat_map(|finding| [&finding.title, &finding.body]);
        let own = [&self.commit_message, &self.title, &self.body];
        own.into_iter().chain(of_findings).flatten()
    }

    /// Returns true if the edit names a finding.
    pub fn changes_findings(&self) -> bool {
        !self.drop_findings.is_empty() || !self.reworded_findings.is_empty()
    }

    /// Says what the edit changes, each thing in a few words.
    pub fn describe(&self) -> Vec<String> {
        let texts = [
            ("the commit message", &self.commit_message),
            ("the title", &self.title),
            ("the text", &self.body),
        ];
        let texts = texts.into_iter().filter(|(_, text)| text.is_some());
        let mut what: Vec<_> = texts.map(|(name, _)| format!("reworded {name}")).collect();

        let reworded = self.reworded_findings.iter();
        what.extend(reworded.map(|finding| format!("reworded finding {}", finding.number)));
        what.extend(
            self.drop_findings
                .iter()
                .map(|it| format!("dropped finding {it}")),
        );
        let replies = self.drop_replies.iter();
        what.extend(replies.map(|it| format!("dropped reply {it}")));
        what
    }

    /// Returns `review` with the edit made, or a message that says which finding it lacks.
    ///
    /// Once a finding is dropped, the verdict follows the findings that remain.
    pub fn apply_to_review(&self, mut review: Review) -> Result<Review, String> {
        let count = review.findings.len();
        let reworded = self.reworded_findings.iter().map(|finding| &finding.number);
        let mut numbers = self.drop_findings.iter().chain(reworded);
        if let Some(number) = numbers.find(|number| !(1..=count).contains(*number)) {
            return Err(format!(
                "the review has no finding {number}\nIt has {count}, which are counted from 1."
            ));
        }

        for new in &self.reworded_findings {
            let finding = &mut review.findings[new.number - 1];
            finding.title = new.title.clone().map_or(finding.title.clone(), Into::into);
            finding.body = new.body.clone().map_or(finding.body.clone(), Into::into);
        }
        review.is_reworded |= !self.reworded_findings.is_empty() || self.body.is_some();

        let numbered = (1..).zip(review.findings);
        let kept = numbered.filter(|(number, _)| !self.drop_findings.contains(number));
        review.findings = kept.map(|(_, finding)| finding).collect();
        review.dropped_findings += count - review.findings.len();

        if !self.drop_findings.is_empty() {
            review.verdict = match review.blocking().count() {
                0 => Verdict::Pass,
                _ => Verdict::Fail,
            };
        }
        Ok(review)
    }

    /// Returns a message if the edit names a reply that `plan` does not have.
    pub fn check_replies(&self, plan: &Plan) -> Result<(), String> {
        let count = plan.actions.iter().filter(|it| is_a_reply(it)).count();
        match self
            .drop_replies
            .iter()
            .find(|it| !(1..=count).contains(*it))
        {
            Some(number) => Err(format!(
                "the plan has no reply {number}\nIt has {count}, which are counted from 1."
            )),
            None => Ok(()),
        }
    }

    /// Returns `plan` with the new texts.
    ///
    /// `new` is the commit that has the edited message. It takes the place of `old`, also in the
    /// branch's name and in the comment's marker.
    pub fn apply(&self, mut plan: Plan, old: &Sha, new: &Sha) -> Plan {
        let rename = |branch: &str| branch.replace(&format!("{old:.10}"), &format!("{new:.10}"));

        let mut replies = 0;
        plan.actions.retain(|action| {
            replies += usize::from(is_a_reply(action));
            !is_a_reply(action) || !self.drop_replies.contains(&replies)
        });
        plan.state_approval(Approval::ByAPerson);

        let is_a_revision = plan.new_branch().is_none();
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
                    if let Some(edited) = &self.body {
                        *body = with_notes_of(body, edited);
                    }
                }
                Action::Comment { body, .. } => {
                    if let Some(edited) = self.body.as_ref().filter(|_| is_a_revision) {
                        *body = format!("{}\n\n{}", with_notes_of(body, edited), marker_of(body));
                    }
                    *body = body.replace(old.as_str(), new.as_str());
                }
                Action::SetStatus { commit, .. } => *commit = new.clone(),

                Action::AddLabels { .. }
                | Action::RequestReviews { .. }
                | Action::CloseIssue { .. }
                | Action::ReopenIssue { .. }
                | Action::StickyComment { .. }
                | Action::InlineComments { .. }
                | Action::Reply { .. }
                | Action::React { .. } => {}
            }
        }
        plan
    }
}

fn is_a_reply(action: &Action) -> bool {
    matches!(action, Action::Reply { .. })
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
