//! Which text of an issue or a pull request becomes a job's request, and how long it stands.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::writers::Writers;
use crate::domain::{
    facts::{Comment, History, Issue, Labelling, Pull, name_of},
    job::{
        event::Event,
        origin::IssueOrigin,
        request::{MAX_COMMENT_BYTES, Request, RequestComment},
    },
    plan::marker::{ANALYSIS_MARKER, is_our_post, marker_of},
    text::{
        hidden::{visible_line, visible_text},
        untrusted::Untrusted,
    },
};

/// A request that may become a job, and what is known about its authors.
pub struct Admitted {
    pub title: Untrusted,
    pub request: Request,
    /// The people without write access who wrote part of the request.
    pub strangers: Vec<String>,
    /// What the forge could not say about the request.
    pub unknowns: Vec<String>,
}

/// Returns the text that was vouched for `at` the time of the label, or why there is none.
///
/// Forges give times in whole seconds. So what a stranger did in the same second as the label
/// counts as later than the label.
pub fn admit(
    issue: &Issue,
    at: Timestamp,
    history: &History,
    writers: &Writers,
) -> Result<Admitted, String> {
    let mut editors = BTreeSet::new();
    for edit in &history.edits {
        if writers.include(&edit.by) {
            continue;
        }
        let editor = name_of(&edit.by);
        if edit.at >= at {
            return Err(format!(
                "edited after it was labelled, by {editor}, who cannot write to the repository. \
                 Read it again, then apply the label again"
            ));
        }
        editors.insert(editor);
    }

    // Only its author and writers can edit an issue, so a writer's issue has no stranger's edits.
    if !history.edits_complete && !writers.include(&issue.author) {
        check_unchanged_since_label(issue, at, history)?;
    }

    let comments = history
        .comments
        .iter()
        .filter(|comment| is_vouched_for(comment, at, writers));
    let mut admitted = snapshot(issue, comments, editors, writers);
    if !history.edits_complete {
        admitted.unknowns.push("who edited the issue".into());
    }
    Ok(admitted)
}

/// Does what [`admit`] does, for a job that has the body `vouched_for` already.
///
/// If a stranger may have edited the issue since, that body stays. The comments are read anyway.
pub fn admit_again(
    issue: &Issue,
    at: Timestamp,
    history: &History,
    writers: &Writers,
    vouched_for: &Untrusted,
) -> Admitted {
    admit(issue, at, history, writers).unwrap_or_else(|_| {
        let comments = history.comments.iter();
        let comments = comments.filter(|comment| is_vouched_for(comment, at, writers));

        let mut admitted = snapshot(issue, comments, BTreeSet::new(), writers);
        admitted.request.body = vouched_for.clone();
        admitted
    })
}

/// Returns the request for a review of `pull`.
///
/// Only the comments of writers and of the author are in it. Cordon's own posts are left out.
pub fn admit_pull(pull: &Pull, comments: &[Comment], writers: &Writers) -> Admitted {
    let comments = comments.iter().filter(|comment| {
        let is_by_the_author = comment.author.is_some() && comment.author == pull.issue.author;
        let has_a_say = is_by_the_author || writers.include(&comment.author);
        has_a_say && !is_our_post(comment.body.raw())
    });
    snapshot(&pull.issue, comments, BTreeSet::new(), writers)
}

/// Returns a message if the person who applied the label has no write access.
pub fn check_labeller(labelling: &Labelling, writers: &Writers) -> Result<(), String> {
    if writers.include(&labelling.by) {
        return Ok(());
    }
    Err(format!(
        "labelled by {}, who cannot write to the repository. \
         Someone who can must apply the label again",
        name_of(&labelling.by)
    ))
}

/// Returns the event that ends a job, if the labelled issue no longer asks for that job.
///
/// `issue` is `None` if the forge no longer has the issue.
pub fn withdrawal(
    origin: &IssueOrigin,
    issue: Option<&Issue>,
    latest: Option<&Labelling>,
) -> Option<Event> {
    let withdrawn = |why: &str| Some(Event::Withdrawn { why: why.into() });

    let Some(issue) = issue else {
        return withdrawn("the issue was deleted or moved");
    };
    if !issue.open {
        return withdrawn("the issue was closed");
    }
    if origin.submitted_at.is_some() {
        return None;
    }
    if !issue.has_label(&origin.label) {
        return withdrawn("the label was removed");
    }
    if latest.is_some_and(|labelling| labelling.id > origin.labelling) {
        let why = "the label was applied again".into();
        return Some(Event::Superseded { why });
    }
    None
}

/// Where the forge does not list edits, a stranger's issue must not have changed in any way.
fn check_unchanged_since_label(
    issue: &Issue,
    at: Timestamp,
    history: &History,
) -> Result<(), String> {
    let author = name_of(&issue.author);
    match history.changed_at {
        Some(changed_at) if changed_at <= at => Ok(()),
        Some(_) => Err(format!(
            "it has changed since it was labelled, \
             and the forge does not say whether {author} edited it. \
             Read it again, then apply the label again, after any other change"
        )),
        None => Err(format!(
            "the forge does not say whether {author} edited it after it was labelled. \
             Someone who can write to the repository must file it anew"
        )),
    }
}

fn is_vouched_for(comment: &Comment, at: Timestamp, writers: &Writers) -> bool {
    // Of Cordon's own posts, only an analysis is of use to a worker.
    let body = comment.body.raw();
    if is_our_post(body) && !marker_of(body).starts_with(ANALYSIS_MARKER) {
        return false;
    }
    writers.include(&comment.author) || comment.written_at < at
}

/// Copies the visible text of the issue, and of as many of the newest comments as fit.
fn snapshot<'a>(
    issue: &'a Issue,
    comments: impl DoubleEndedIterator<Item = &'a Comment>,
    mut strangers: BTreeSet<&'a str>,
    writers: &Writers,
) -> Admitted {
    if !writers.include(&issue.author) {
        strangers.insert(name_of(&issue.author));
    }

    let mut request = Request {
        body: visible_text(&issue.body),
        ..Request::default()
    };
    let mut bytes = 0;
    for comment in comments.rev() {
        bytes += comment.body.raw().len();
        if bytes > MAX_COMMENT_BYTES {
            request.comments_omitted += 1;
            continue;
        }

        let author = name_of(&comment.author);
        if !writers.include(&comment.author) {
            strangers.insert(author);
        }
        let body = visible_text(&comment.body);
        request.comments.push(RequestComment::new(author, body));
    }
    request.comments.reverse();

    Admitted {
        title: visible_line(&issue.title),
        request,
        strangers: strangers.into_iter().map(Into::into).collect(),
        unknowns: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::facts::Edit;

    const LABELLED: i64 = 100;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn judge(author: &str, history: History) -> Result<Admitted, String> {
        let issue = Issue {
            number: 1,
            open: true,
            labels: Vec::new(),
            title: "title".into(),
            body: "body".into(),
            author: Some(author.into()),
            url: None,
            updated_at: None,
        };
        admit(
            &issue,
            at(LABELLED),
            &history,
            &Writers(["writer".into()].into()),
        )
    }

    fn edited(by: Option<&str>, second: i64) -> History {
        let edits = vec![Edit {
            by: by.map(Into::into),
            at: at(second),
        }];
        History {
            edits,
            edits_complete: true,
            ..History::default()
        }
    }

    #[test]
    fn a_strangers_edit_counts_as_later_from_the_labels_own_second() {
        assert!(judge("stranger", edited(Some("stranger"), LABELLED - 1)).is_ok());
        assert!(judge("stranger", edited(Some("stranger"), LABELLED)).is_err());
        assert!(judge("stranger", edited(None, LABELLED + 1)).is_err());
        assert!(judge("stranger", edited(Some("writer"), LABELLED + 1)).is_ok());
    }

    #[test]
    fn unknown_edits_are_accepted_only_where_no_stranger_could_have_made_them() {
        assert!(judge("stranger", History::default()).is_err());
        let changed = |second| History {
            changed_at: Some(at(second)),
            ..History::default()
        };
        assert!(judge("stranger", changed(LABELLED)).is_ok());
        assert!(judge("stranger", changed(LABELLED + 1)).is_err());
        assert_eq!(
            judge("writer", History::default()).unwrap().unknowns,
            ["who edited the issue"]
        );
    }

    #[test]
    fn a_long_discussion_keeps_its_newest_comments() {
        let comments = ["a", "b", "c"].map(|letter| Comment {
            id: 1,
            by_a_bot: false,
            author: Some("writer".into()),
            body: letter.repeat(100 << 10).into(),
            written_at: at(1),
        });
        let history = History {
            comments: comments.into(),
            ..History::default()
        };
        let request = judge("writer", history).unwrap().request;
        let kept: String = request
            .comments
            .iter()
            .map(|comment| &comment.body.raw()[..1])
            .collect();
        assert_eq!((kept.as_str(), request.comments_omitted), ("bc", 1));
    }
}
