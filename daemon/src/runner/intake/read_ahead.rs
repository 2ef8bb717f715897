//! Reads a newly labelled issue at the same time as its labelling.
//!
//! The safe order is the labelling, the text and then the history, which takes three round trips.
//! Answers in any order are as good if the issue has never been edited.

use super::poll::Poll;
use crate::{
    domain::facts::{History, Issue, Labelling},
    forge,
};

/// An issue as the poll's list had it, and what the forge said about it afterwards.
pub struct ReadAhead {
    listed: Issue,
    issue: Issue,
    history: History,
}

impl ReadAhead {
    /// Reads a listed issue, or returns `None` if it is gone.
    pub async fn of(poll: &Poll<'_>, listed: &Issue) -> forge::Result<Option<Self>> {
        // The reader keeps the author's access for whoever asks next.
        let (issue, history, _) = tokio::join!(
            poll.tracker.issue(poll.repository, listed.number),
            poll.tracker.history(poll.repository, listed.number),
            poll.reader.access(&listed.author)
        );
        let Some(issue) = issue? else {
            return Ok(None);
        };
        Ok(Some(Self {
            listed: listed.clone(),
            issue,
            history: history?,
        }))
    }

    /// Returns the issue and its history, if it is certain that the labeller saw this very text.
    pub fn if_as_labelled(self, labelling: &Labelling) -> Option<(Issue, History)> {
        let Self {
            listed,
            issue,
            history,
        } = self;
        // The history was read after the list, so it would show any edit to the listed text.
        let was_never_edited = history.edits_complete && history.edits.is_empty();
        let was_labelled_before_the_list = listed.updated_at.is_some_and(|at| labelling.at <= at);
        let is_as_listed = issue.open
            && issue.updated_at == listed.updated_at
            && issue.title.raw() == listed.title.raw()
            && issue.body.raw() == listed.body.raw();

        let is_certain = was_never_edited && was_labelled_before_the_list && is_as_listed;
        is_certain.then_some((issue, history))
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::domain::facts::Edit;

    const LISTED_AT: Timestamp = Timestamp::constant(10, 0);
    const LATER: Timestamp = Timestamp::constant(11, 0);

    fn is_used_after(change: fn(&mut ReadAhead, &mut Labelling)) -> bool {
        let listed = Issue {
            number: 1,
            open: true,
            labels: Vec::new(),
            title: "Title".into(),
            body: "Body".into(),
            author: None,
            url: None,
            updated_at: Some(LISTED_AT),
        };
        let mut ahead = ReadAhead {
            issue: listed.clone(),
            listed,
            history: History {
                edits_complete: true,
                ..History::default()
            },
        };
        let mut labelling = Labelling {
            id: 1,
            by: None,
            at: LISTED_AT,
        };

        change(&mut ahead, &mut labelling);
        ahead.if_as_labelled(&labelling).is_some()
    }

    #[test]
    fn any_sign_of_a_change_has_the_issue_read_again_in_order() {
        assert!(is_used_after(|_, _| {}));

        let changes: [fn(&mut ReadAhead, &mut Labelling); 7] = [
            |_, labelling| labelling.at = LATER,
            |it, _| it.issue.body = "Edited in the same second".into(),
            |it, _| it.issue.title = "Renamed in the same second".into(),
            |it, _| it.issue.updated_at = Some(LATER),
            |it, _| it.issue.open = false,
            |it, _| it.history.edits_complete = false,
            |it, _| {
                it.history.edits.push(Edit {
                    by: None,
                    at: LISTED_AT,
                })
            },
        ];
        for (index, change) in changes.into_iter().enumerate() {
            assert!(!is_used_after(change), "change {index}");
        }
    }
}
