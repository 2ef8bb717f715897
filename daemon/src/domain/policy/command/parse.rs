//! Finds the commands among comments and reviews.

use crate::domain::{
    facts::{Comment, LineComment, PeerReview, Thread},
    plan::marker::is_our_post,
};

/// The first word of a comment that is a command.
pub(super) const PREFIX: &str = "/cordon";
/// A word with fewer hex digits is not taken for a commit's id.
const SHORTEST_ID: usize = 7;

/// A comment or a review that asks Cordon for something.
pub struct Command {
    /// The name of the command, such as `comment:12`. Each key is judged once.
    pub key: String,
    /// What the command asks for.
    pub kind: CommandKind,
    pub source: Source,
    pub comment: Comment,
}

/// What a command asks for.
#[derive(Debug, PartialEq)]
pub enum CommandKind {
    /// Another commit on the pull request.
    Revise,
    /// A review. It holds the start of a commit's id, if the command names a commit.
    Review(Option<String>),
    /// A commit that brings the pull request up to date with its base.
    Rebase,
    /// The list of commands.
    Help,
}

/// Where a command stands.
pub enum Source {
    /// It is a comment in the conversation of an issue or a pull request.
    Comment,
    /// It is a review, or the text of one.
    Review,
    /// It is a comment on a line of the code.
    Line(Thread),
}

impl Command {
    /// Returns the command that `comment` is, or counts as.
    pub fn new(source: Source, comment: &Comment, kind: CommandKind) -> Self {
        let place = match source {
            Source::Comment => "comment",
            Source::Review => "review",
            Source::Line(_) => "line",
        };
        Self {
            key: format!("{place}:{}", comment.id),
            kind,
            source,
            comment: comment.clone(),
        }
    }

    /// Returns true if somebody typed `/cordon`, and did not only request changes.
    pub fn is_typed(&self) -> bool {
        kind_of(self.comment.body.raw()).is_some()
    }
}

/// Returns the commands that stand on an issue or a pull request, oldest first.
///
/// A review that requests changes is a command too. Who may give commands is not checked here.
pub fn commands(
    comments: &[Comment],
    reviews: &[PeerReview],
    on_lines: &[LineComment],
) -> Vec<Command> {
    let mut commands = Vec::new();

    for comment in comments {
        if let Some(kind) = kind_of(comment.body.raw()) {
            commands.push(Command::new(Source::Comment, comment, kind));
        }
    }
    for (index, review) in reviews.iter().enumerate() {
        if let Some(kind) = kind_of_review(review, &reviews[index + 1..]) {
            commands.push(Command::new(Source::Review, &review.comment, kind));
        }
    }
    for LineComment {
        thread, comment, ..
    } in on_lines
    {
        if let Some(kind) = kind_of(comment.body.raw()) {
            commands.push(Command::new(Source::Line(thread.clone()), comment, kind));
        }
    }

    commands.retain(|command| is_by_a_person(&command.comment));
    commands.sort_by_key(|command| command.comment.written_at);
    commands
}

/// Returns what `text` asks for, or `None` if its first word is not `/cordon`.
pub fn kind_of(text: &str) -> Option<CommandKind> {
    let first_line = text.trim_start().lines().next()?;
    let mut words = first_line.split_whitespace();
    let first = words.next()?;
    if !first.eq_ignore_ascii_case(PREFIX) {
        return None;
    }

    let verb = words.next().unwrap_or_default().to_lowercase();
    let is_alone = first_line.split_whitespace().count() == 2;
    match verb.trim_end_matches(['.', ',', '!', '?']) {
        "review" => {}
        "rebase" => return Some(CommandKind::Rebase),
        // "Help the parser to recover" asks for a change.
        "help" if is_alone => return Some(CommandKind::Help),
        _ => return Some(CommandKind::Revise),
    }

    let commit = words
        .map(|word| word.trim_matches(['`', '.', ',']))
        .find(|word| is_a_commit_id(word));
    Some(CommandKind::Review(commit.map(str::to_lowercase)))
}

/// Returns true unless a bot or Cordon wrote the comment.
///
/// Cordon's posts are known by their marker, since Cordon's login may be a person's too.
pub fn is_by_a_person(comment: &Comment) -> bool {
    !comment.by_a_bot && !is_our_post(comment.body.raw())
}

fn kind_of_review(review: &PeerReview, later_reviews: &[PeerReview]) -> Option<CommandKind> {
    let is_taken_back = later_reviews.iter().any(|later| {
        later.requests_changes == Some(false) && later.comment.author == review.comment.author
    });
    let typed = kind_of(review.comment.body.raw());
    let asks_for_no_agent = matches!(typed, Some(CommandKind::Rebase | CommandKind::Help));
    if review.requests_changes == Some(true) && !is_taken_back && !asks_for_no_agent {
        return Some(CommandKind::Revise);
    }
    typed
}

fn is_a_commit_id(word: &str) -> bool {
    word.len() >= SHORTEST_ID && word.bytes().all(|byte| byte.is_ascii_hexdigit())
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
            ("/cordon Rebase, please", Some(CommandKind::Rebase)),
            ("/cordon help?\r\nSent by mail", Some(CommandKind::Help)),
            ("/cordon help it recover", Some(CommandKind::Revise)),
            ("/cordoned off", None),
            ("> /cordon again", None),
            ("Type /cordon", None),
        ] {
            assert_eq!(kind_of(text), wanted, "{text}");
        }
    }
}
