//! What a revision is told to change, and how long the revision is wanted.

use std::collections::HashSet;

use super::parse::{Command, Source, is_by_a_person, kind_of};
use crate::domain::{
    facts::{Comment, LineComment, Thread, name_of},
    ids::Sha,
    job::{
        event::Event,
        record::Job,
        request::{MAX_COMMENT_BYTES, Request, RequestComment},
    },
    plan::marker::is_our_post,
    policy::writers::Writers,
    text::hidden::visible_text,
};

const CHECK_KEY_PREFIX: &str = "check:";

/// What a repository's config says about revisions.
#[derive(Clone, Copy, Debug)]
pub struct RevisePolicy {
    /// How many revisions one pull request may get.
    pub rounds: u32,
    /// A failed check on the forge asks for a revision, as a command does.
    pub on_failed_check: bool,
}

/// All that people and checks have said about a pull request.
#[derive(Default)]
pub struct Feedback<'a> {
    /// The commands that ask for this revision.
    pub commands: &'a [&'a Command],
    /// The comments in the threads that are not resolved.
    pub unresolved: &'a [LineComment],
    /// The exact texts that Cordon's own reviews have put on lines.
    pub own_findings: HashSet<String>,
    /// A description of each failed check.
    pub checks: Vec<RequestComment>,
    /// The conversation, and the texts of the reviews that ask for nothing.
    pub conversation: Vec<&'a Comment>,
}

/// Returns the request for a revision: the `first` request's text, and then what is to change.
///
/// Of people's comments, only those of writers count.
pub fn revision(first: Request, feedback: Feedback<'_>, writers: &Writers) -> Request {
    let mut request = Request {
        body: first.body,
        ..Request::default()
    };
    let threads = &mut request.threads;
    let mut comments = Vec::new();

    for Command {
        source, comment, ..
    } in feedback.commands
    {
        let is_listed = |other: &LineComment| other.comment.id == comment.id;
        match source {
            Source::Line(_) if feedback.unresolved.iter().any(is_listed) => {}
            Source::Line(thread) => comments.push(in_thread(threads, thread, comment)),
            Source::Comment | Source::Review => comments.push(describe_command(comment)),
        }
    }
    comments.extend(open_threads(threads, &feedback, writers));
    comments.extend(feedback.checks);

    for comment in feedback.conversation {
        let is_a_command = kind_of(comment.body.raw()).is_some();
        let is_blank = comment.body.raw().trim().is_empty();
        if has_a_say(comment, writers) && !is_a_command && !is_blank {
            let lead = "In the conversation, and not as a request:\n";
            comments.push(with_lead(lead, comment));
        }
    }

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
    // What an operator has asked for stands until the operator discards it.
    let commands = &job.origin.commands;
    if !commands.is_empty() && !commands.iter().any(stands) {
        return withdrawn("the request for it was taken back");
    }
    None
}

/// Returns the key under which the failed checks of `head` are judged, like one command.
pub fn check_key(head: &Sha) -> String {
    format!("{CHECK_KEY_PREFIX}{head}")
}

fn has_a_say(comment: &Comment, writers: &Writers) -> bool {
    writers.include(&comment.author) && is_by_a_person(comment)
}

/// Describes what writers and Cordon's own reviews have said in the threads that are open.
fn open_threads(
    threads: &mut Vec<Thread>,
    feedback: &Feedback<'_>,
    writers: &Writers,
) -> Vec<RequestComment> {
    let mut described = Vec::new();
    for LineComment {
        thread,
        comment,
        review,
    } in feedback.unresolved
    {
        // Anybody can copy such a text, but then it still holds none of their words.
        let is_our_finding = feedback.own_findings.contains(comment.body.raw().trim());
        let is_a_writers = has_a_say(comment, writers) && !is_our_post(review.raw());
        let mut commands = feedback.commands.iter();
        let is_a_command = commands.any(|command| command.comment.id == comment.id);

        if is_our_finding {
            described.push(RequestComment {
                author: "Cordon's review".into(),
                ..in_thread(threads, thread, comment)
            });
        } else if is_a_writers || is_a_command {
            described.push(in_thread(threads, thread, comment));
        } else if is_our_post(comment.body.raw()) && is_among(threads, thread) {
            described.push(RequestComment {
                thread: Some(number_of(threads, thread)),
                ..RequestComment::new("Cordon", "An earlier revision has replied here.".into())
            });
        }
    }
    described
}

fn describe_command(comment: &Comment) -> RequestComment {
    let is_blank = comment.body.raw().trim().is_empty();
    let lead = if is_blank {
        "Changes are requested."
    } else {
        ""
    };
    with_lead(lead, comment)
}

fn in_thread(threads: &mut Vec<Thread>, thread: &Thread, comment: &Comment) -> RequestComment {
    let path = &thread.path;
    let lead = match thread.line {
        Some(line) => format!("On {path}, line {line}:\n"),
        None => format!("On {path}:\n"),
    };
    RequestComment {
        thread: Some(number_of(threads, thread)),
        ..with_lead(&lead, comment)
    }
}

fn is_among(threads: &[Thread], thread: &Thread) -> bool {
    threads.iter().any(|known| known.id == thread.id)
}

/// Returns the number by which the worker knows a thread. A new thread is added to `threads`.
fn number_of(threads: &mut Vec<Thread>, thread: &Thread) -> usize {
    if !is_among(threads, thread) {
        threads.push(thread.clone());
    }
    1 + threads.iter().take_while(|it| it.id != thread.id).count()
}

fn with_lead(lead: &str, comment: &Comment) -> RequestComment {
    let text = format!("{lead}{}", visible_text(&comment.body).raw());
    RequestComment::new(name_of(&comment.author), text.into())
}
