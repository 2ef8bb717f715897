//! Which requests are taken, where they may run, and which plans need no person.

pub mod command;
pub mod egress;
pub mod paths;
pub mod route;
pub mod spend;
pub mod submodule;
pub mod tier;

use std::collections::{BTreeSet, HashSet};

use super::{
    facts::{Comment, History, Issue, Labelling, Person, Pull, name_of},
    job::{
        Event, IssueOrigin, Kind, Origin,
        request::{Request, RequestComment},
    },
    plan::{ANALYSIS_MARKER, is_our_post, marker_of},
    review::Verdict,
    sandbox::{Confinement, StepSpec},
    text::{
        hidden::{visible_line, visible_text},
        untrusted::Untrusted,
    },
};

pub(super) const MAX_COMMENT_BYTES: usize = 256 << 10;

/// Those who are known to have write access. Everyone else is a stranger.
#[derive(Default)]
pub struct Writers(pub HashSet<String>);

impl Writers {
    pub fn include(&self, person: &Person) -> bool {
        person.as_ref().is_some_and(|login| self.0.contains(login))
    }
}

pub struct Admitted {
    pub title: Untrusted,
    pub request: Request,
    pub strangers: Vec<String>,
    pub unknowns: Vec<String>,
}

pub fn check_labeller(labelling: &Labelling, writers: &Writers) -> Result<(), String> {
    if writers.include(&labelling.by) {
        return Ok(());
    }
    Err(format!(
        "labelled by {}, who cannot write to the repository. Someone who can must apply the label again",
        name_of(&labelling.by)
    ))
}

/// Takes the text that the labeller vouched for, or says why there is none.
///
/// Forges give times in whole seconds, so what a stranger did in the label's second counts as later.
pub fn admit(
    issue: &Issue,
    labelling: &Labelling,
    history: &History,
    writers: &Writers,
) -> Result<Admitted, String> {
    check_labeller(labelling, writers)?;
    let strangers_edits = || {
        history
            .edits
            .iter()
            .filter(|edit| !writers.include(&edit.by))
    };
    if let Some(edit) = strangers_edits().find(|edit| edit.at >= labelling.at) {
        return Err(format!(
            "edited after it was labelled, by {}, who cannot write to the repository. \
             Read it again, then apply the label again",
            name_of(&edit.by)
        ));
    }
    let by_a_writer = writers.include(&issue.author);
    let mut unknowns = Vec::new();
    if !history.edits_complete {
        // Only its author and writers can edit an issue.
        let author = name_of(&issue.author);
        match history.changed_at {
            _ if by_a_writer => {}
            Some(changed) if changed <= labelling.at => {}
            Some(_) => {
                return Err(format!(
                    "it has changed since it was labelled, and the forge does not say whether {author} edited it. \
                     Read it again, then apply the label again, after any other change"
                ));
            }
            None => {
                return Err(format!(
                    "the forge does not say whether {author} edited it after it was labelled. \
                     Someone who can write to the repository must file it anew"
                ));
            }
        }
        unknowns.push("who edited the issue".into());
    }

    let editors = strangers_edits().map(|edit| name_of(&edit.by)).collect();
    let vouched = |comment: &&Comment| {
        let is_of_use = !is_our_post(comment.body.raw())
            || marker_of(comment.body.raw()).starts_with(ANALYSIS_MARKER);
        is_of_use && (writers.include(&comment.author) || comment.written_at < labelling.at)
    };
    Ok(Admitted {
        unknowns,
        ..snapshot(
            issue,
            history.comments.iter().filter(vouched),
            editors,
            writers,
        )
    })
}

/// Only writers and its author have a say in a pull request's review. Cordon's own posts are left out.
pub fn admit_pull(pull: &Pull, comments: &[Comment], writers: &Writers) -> Admitted {
    let heard = |comment: &&Comment| {
        let by_the_author = comment.author.is_some() && comment.author == pull.issue.author;
        (by_the_author || writers.include(&comment.author)) && !is_our_post(comment.body.raw())
    };
    snapshot(
        &pull.issue,
        comments.iter().filter(heard),
        BTreeSet::new(),
        writers,
    )
}

fn snapshot<'a>(
    issue: &'a Issue,
    comments: impl DoubleEndedIterator<Item = &'a Comment>,
    mut strangers: BTreeSet<&'a str>,
    writers: &Writers,
) -> Admitted {
    strangers.extend((!writers.include(&issue.author)).then(|| name_of(&issue.author)));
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
        strangers.extend((!writers.include(&comment.author)).then_some(author));
        request.comments.push(RequestComment {
            author: author.into(),
            body: visible_text(&comment.body),
        });
    }
    request.comments.reverse();
    let strangers = strangers.into_iter().map(Into::into).collect();
    Admitted {
        title: visible_line(&issue.title),
        request,
        strangers,
        unknowns: Vec::new(),
    }
}

/// The event that ends a job whose request no longer stands.
pub fn revocation(
    origin: &IssueOrigin,
    issue: Option<&Issue>,
    latest: Option<&Labelling>,
) -> Option<Event> {
    let withdrawn = |why: &str| Some(Event::Withdrawn { why: why.into() });
    match issue {
        None => withdrawn("the issue was deleted or moved"),
        Some(issue) if !issue.open => withdrawn("the issue was closed"),
        Some(issue) if !issue.has_label(&origin.label) => withdrawn("the label was removed"),
        Some(_) => latest
            .filter(|labelling| labelling.id > origin.labelling)
            .map(|_| Event::Superseded {
                why: "the label was applied again".into(),
            }),
    }
}

/// Returns false if the job involves a stranger and would run on the host.
pub fn may_run(origin: &Origin, confinement: &Confinement) -> bool {
    match confinement {
        Confinement::Host => !origin.involves_strangers(),
        Confinement::Isolated(_) => true,
    }
}

/// Returns the confinement that this job gets, given the one in the config.
///
/// A fork's code reaches only the public hosts on the allowlist, whatever other jobs may reach.
pub fn confinement_for(origin: &Origin, configured: &Confinement) -> Confinement {
    let mut confinement = configured.clone();
    match &mut confinement {
        Confinement::Isolated(sandbox) => {
            if origin.is_fork() {
                sandbox.reach.restrict_to_public();
            }
        }
        // `may_run` keeps a fork off the host.
        Confinement::Host => {}
    }
    confinement
}

/// `ran_in` is the sandbox that the plan came from, whatever the config says by now.
pub fn auto_approves(
    kinds: &[Kind],
    origin: &Origin,
    ran_in: &StepSpec,
    verdict: Option<Verdict>,
) -> bool {
    let is_public = |confinement: &Confinement| match confinement {
        Confinement::Isolated(sandbox) => sandbox.reach.is_public(),
        Confinement::Host => false,
    };
    let saw_nothing_private = ran_in.confinements().all(is_public) && !ran_in.submodules;
    // A fork's code can steer its reviewer, so only a person gives it a passing status.
    let passes_a_fork = origin.is_fork() && verdict == Some(Verdict::Pass);
    kinds.contains(&origin.kind)
        && (!origin.involves_strangers() || saw_nothing_private)
        && !passes_a_fork
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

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
        let labelling = Labelling {
            id: 1,
            by: Some("writer".into()),
            at: at(LABELLED),
        };
        admit(
            &issue,
            &labelling,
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
