//! What a revision is told to change, and how long the revision is wanted.

use super::parse::{Command, is_by_a_person};
use crate::domain::{
    facts::{Comment, FailedCheck, LineComment, name_of},
    ids::Sha,
    job::{
        event::Event,
        record::Job,
        request::{MAX_COMMENT_BYTES, Request, RequestComment},
    },
    plan::marker::is_our_post,
    policy::writers::Writers,
    text::{hidden::visible_text, shorten::shorten},
};

const CHECK_KEY_PREFIX: &str = "check:";
const MAX_CHECK_REPORT: usize = 16 << 10;

/// What a repository's config says about revisions.
#[derive(Clone, Copy, Debug)]
pub struct RevisePolicy {
    /// How many revisions one pull request may get.
    pub rounds: u32,
    /// A failed check on the forge asks for a revision, as a command does.
    pub on_failed_check: bool,
}

/// Returns the request for a revision: the `first` request's text, and then what is to change.
///
/// Comments on lines count only if a writer made them.
pub fn revision(
    first: Request,
    commands: &[&Command],
    on_lines: &[LineComment],
    checks: &[FailedCheck],
    writers: &Writers,
) -> Request {
    let mut comments = Vec::new();
    comments.extend(commands.iter().copied().map(describe_command));
    for line_comment in on_lines {
        if has_a_say(line_comment, writers) {
            comments.push(describe_line_comment(line_comment));
        }
    }
    comments.extend(checks.iter().map(describe_check));

    let mut request = Request {
        body: first.body,
        ..Request::default()
    };
    let mut bytes = 0;
    for comment in comments {
        bytes += comment.body.raw().len();
        if bytes <= MAX_COMMENT_BYTES {
            request.comments.push(comment);
        } else {
            request.comments_omitted += 1;
        }
    }
    request
}

/// Returns the event that ends a revision, if nobody asks for the revision any longer.
///
/// `standing` are the commands that the pull request has now.
pub fn withdrawal(job: &Job, standing: &[Command], policy: RevisePolicy) -> Option<Event> {
    let withdrawn = |why: &str| Some(Event::Withdrawn { why: why.into() });
    let stands = |key: &String| {
        let is_a_wanted_check = policy.on_failed_check && key.starts_with(CHECK_KEY_PREFIX);
        is_a_wanted_check || standing.iter().any(|command| command.key == *key)
    };

    if job.progress.is_quarantined() {
        return None;
    }
    if policy.rounds == 0 {
        return withdrawn("`revise_rounds` is 0");
    }
    if !job.origin.commands.iter().any(stands) {
        return withdrawn("the request for it was taken back");
    }
    None
}

/// Returns the key under which the failed checks of `head` are judged, like one command.
pub fn check_key(head: &Sha) -> String {
    format!("{CHECK_KEY_PREFIX}{head}")
}

fn has_a_say(line_comment: &LineComment, writers: &Writers) -> bool {
    writers.include(&line_comment.comment.author)
        && is_by_a_person(&line_comment.comment)
        && !is_our_post(line_comment.review.raw())
}

fn describe_command(command: &Command) -> RequestComment {
    let is_blank = command.comment.body.raw().trim().is_empty();
    let lead = if is_blank {
        "Changes are requested."
    } else {
        ""
    };
    with_lead(lead, &command.comment)
}

fn describe_line_comment(line_comment: &LineComment) -> RequestComment {
    let path = &line_comment.path;
    let lead = match line_comment.line {
        Some(line) => format!("On {path}, line {line}:\n"),
        None => format!("On {path}:\n"),
    };
    with_lead(&lead, &line_comment.comment)
}

fn describe_check(check: &FailedCheck) -> RequestComment {
    let text = format!("{} failed.\n{}", check.name, check.report.raw());
    RequestComment {
        author: "a check".into(),
        body: shorten(&text, MAX_CHECK_REPORT).into(),
    }
}

fn with_lead(lead: &str, comment: &Comment) -> RequestComment {
    let text = visible_text(&comment.body);
    RequestComment {
        author: name_of(&comment.author).into(),
        body: format!("{lead}{}", text.raw()).into(),
    }
}
