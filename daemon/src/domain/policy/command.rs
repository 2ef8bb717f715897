//! What people ask of Cordon on a pull request, and what a revision is told.

use super::{MAX_COMMENT_BYTES, Writers};
use crate::domain::{
    facts::{Comment, FailedCheck, LineComment, PeerReview, Pull, name_of},
    ids::Sha,
    job::{
        Event, Job,
        request::{Request, RequestComment},
    },
    plan::is_our_post,
    text::{hidden::visible_text, shorten::shorten},
};

const CHECK: &str = "check:";
const PREFIX: &str = "/cordon";
/// Whoever owns a fork could find another commit that starts with fewer.
const LEAST_DIGITS: usize = 12;
const MAX_REPORT: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub struct RevisePolicy {
    pub rounds: u32,
    pub on_failed_check: bool,
}

/// Each is judged once, by its key.
pub struct Command {
    pub key: String,
    pub wish: CommandKind,
    pub comment: Comment,
}

#[derive(Debug, PartialEq)]
pub enum CommandKind {
    Revise,
    /// With the start of a commit's id, if it names one.
    Review(Option<String>),
}

/// A bot gives no commands. Cordon's own posts are known by their marker, since its login may be a person's too.
pub fn commands(comments: &[Comment], reviews: &[PeerReview]) -> Vec<Command> {
    let said = comments
        .iter()
        .map(|comment| ("comment", comment, wish(comment.body.raw())));
    let reviewed = reviews.iter().enumerate().map(|(index, review)| {
        let is_taken_back = reviews[index + 1..].iter().any(|later| {
            later.requests_changes == Some(false) && later.comment.author == review.comment.author
        });
        let stands = review.requests_changes == Some(true) && !is_taken_back;
        (
            "review",
            &review.comment,
            stands
                .then_some(CommandKind::Revise)
                .or_else(|| wish(review.comment.body.raw())),
        )
    });
    let mut commands: Vec<_> = said
        .chain(reviewed)
        .filter(|(_, comment, _)| is_a_persons(comment))
        .filter_map(|(what, comment, wish)| {
            Some(Command {
                key: format!("{what}:{}", comment.id),
                wish: wish?,
                comment: comment.clone(),
            })
        })
        .collect();
    commands.sort_by_key(|command| command.comment.written_at);
    commands
}

pub fn check_key(head: &Sha) -> String {
    format!("{CHECK}{head}")
}

/// The event that ends a revision that nobody asks for any longer. `standing` are the pull request's commands now.
pub fn revocation(job: &Job, standing: &[Command], policy: RevisePolicy) -> Option<Event> {
    let stands = |key: &String| {
        policy.on_failed_check && key.starts_with(CHECK)
            || standing.iter().any(|command| command.key == *key)
    };
    let why = match () {
        () if job.progress.is_quarantined() => return None,
        () if policy.rounds == 0 => "`revise_rounds` is 0",
        () if !job.origin.commands.iter().any(stands) => "the request for it was taken back",
        () => return None,
    };
    Some(Event::Withdrawn { why: why.into() })
}

fn is_a_persons(comment: &Comment) -> bool {
    !comment.by_a_bot && !is_our_post(comment.body.raw())
}

pub fn wish(text: &str) -> Option<CommandKind> {
    let mut words = text.trim_start().lines().next()?.split_whitespace();
    words
        .next()
        .filter(|first| first.eq_ignore_ascii_case(PREFIX))?;
    if !words.next().is_some_and(|second| {
        second
            .trim_end_matches(['.', ','])
            .eq_ignore_ascii_case("review")
    }) {
        return Some(CommandKind::Revise);
    }
    let is_an_id =
        |word: &&str| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    Some(CommandKind::Review(
        words
            .map(|word| word.trim_matches(['`', '.', ',']))
            .find(is_an_id)
            .map(str::to_lowercase),
    ))
}

/// Whether a request for a review is about the head as it is now. Where only a request admits a fork, a push that
/// slips in behind it must not be what runs. `seen` is the head that an earlier poll found, before the request.
pub fn check_head(
    pull: &Pull,
    (named, asked): (Option<&str>, &Comment),
    admits: bool,
    seen: Option<&Sha>,
) -> Result<(), String> {
    let head = &pull.revision.commit;
    let is_pinned = named.is_some_and(|named| named.len() >= LEAST_DIGITS)
        || seen == Some(head)
        || pull
            .issue
            .updated_at
            .is_some_and(|changed| changed <= asked.written_at);
    match named {
        Some(named) if !head.as_str().starts_with(named) => Err(format!(
            "its head is {head:.LEAST_DIGITS$}, not {named:.40}"
        )),
        _ if admits && !is_pinned => Err(format!(
            "its head may have moved since. Look at it, then comment `{PREFIX} review {head:.LEAST_DIGITS$}`"
        )),
        _ => Ok(()),
    }
}

/// The first request's text, and then what is to change. Only writers are heard.
pub fn revision(
    first: Request,
    commands: &[&Command],
    on_lines: &[LineComment],
    checks: &[FailedCheck],
    writers: &Writers,
) -> Request {
    let said = |comment: &Comment, about: String| RequestComment {
        author: name_of(&comment.author).into(),
        body: format!("{about}{}", visible_text(&comment.body).raw()).into(),
    };
    let asked = commands.iter().map(|command| {
        let is_blank = command.comment.body.raw().trim().is_empty();
        said(
            &command.comment,
            if is_blank {
                "Changes are requested."
            } else {
                ""
            }
            .into(),
        )
    });
    let heard = on_lines
        .iter()
        .filter(|each| {
            writers.include(&each.comment.author)
                && is_a_persons(&each.comment)
                && !is_our_post(each.review.raw())
        })
        .map(|each| {
            said(
                &each.comment,
                format!(
                    "On {}{}:\n",
                    each.path,
                    each.line
                        .map(|line| format!(", line {line}"))
                        .unwrap_or_default()
                ),
            )
        });
    let failed = checks.iter().map(|check| RequestComment {
        author: "a check".into(),
        body: shorten(
            &format!("{} failed.\n{}", check.name, check.report.raw()),
            MAX_REPORT,
        )
        .into(),
    });
    let mut bytes = 0;
    let (comments, left): (Vec<_>, Vec<_>) =
        asked.chain(heard).chain(failed).partition(|comment| {
            bytes += comment.body.raw().len();
            bytes <= MAX_COMMENT_BYTES
        });
    Request {
        body: first.body,
        comments,
        comments_omitted: left.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_word_is_a_command() {
        for (text, wanted) in [
            ("/cordon use a map", Some(CommandKind::Revise)),
            (
                "\r\n /Cordon\r\nreview it yourself",
                Some(CommandKind::Revise),
            ),
            ("/cordon review, please", Some(CommandKind::Review(None))),
            (
                "/cordon review `ABCDEF0`.",
                Some(CommandKind::Review(Some("abcdef0".into()))),
            ),
            ("/cordoned off", None),
            ("> /cordon again", None),
            ("Type /cordon", None),
        ] {
            assert_eq!(wish(text), wanted, "{text}");
        }
    }
}
