//! How Cordon responds to a writer's command. No response has a word from outside.

use std::time::Duration;

use super::parse::{Command, Source};
use crate::domain::{
    job::{record::Job, state::State},
    plan::{
        action::{Action, Reaction},
        marker::MARKER,
    },
    text::posted,
};

/// The time over which replies are counted.
pub const REPLY_WINDOW: Duration = Duration::from_hours(1);
/// How many replies one issue or pull request gets within that time.
pub const REPLIES_IN_ONE_PLACE: u32 = 5;
/// The same for a whole repository.
pub const REPLIES_IN_A_REPOSITORY: u32 = 30;
/// Why the command of somebody without write access is not taken. They get no response.
pub const ONLY_WRITERS: &str = "only those who can write to the repository may";
const MAX_LABEL: usize = 200;

/// What the author of a command gets to see. A command gets each kind once at most.
#[derive(strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Response {
    /// Cordon does what was asked, or will when its turn comes.
    Taken,
    /// A comment with this text.
    Reply(String),
    /// A reply was due, but there have been too many.
    Limited,
}

impl Response {
    /// Returns the reply to a command that is not carried out. `why` must be Cordon's own words.
    pub fn refusal(why: &str) -> Self {
        Self::Reply(format!(
            "Cordon did not take this command: {why}. `/cordon help` lists what it can do."
        ))
    }

    /// Returns the response to a command that must wait until the `open` job has ended.
    pub fn while_waiting_for(open: &Job) -> Self {
        if open.progress.state != State::NeedsAttention {
            return Self::Taken;
        }
        Self::Reply(format!(
            "Cordon will come to this command after job {}, which cannot go on by itself. Its \
             operator can see why.",
            open.id
        ))
    }

    /// Returns true if this response to `command` is a comment. Comments are limited.
    pub fn is_a_comment(&self, command: &Command) -> bool {
        match self {
            Self::Reply(_) => true,
            Self::Taken => matches!(command.source, Source::Review),
            Self::Limited => false,
        }
    }

    /// Returns the write that responds to `command` on issue or pull request `number`, if any does.
    pub fn action(&self, command: &Command, number: u64, installation: &str) -> Option<Action> {
        let react = |reaction| Action::React {
            comment: command.comment.id,
            is_on_a_line: matches!(command.source, Source::Line(_)),
            reaction,
        };
        let text = match (self, &command.source) {
            (Self::Reply(text), _) => text,
            // The APIs have no reactions for a review.
            (Self::Taken, Source::Review) => "Cordon has taken the command in that review.",
            (Self::Limited, Source::Review) => return None,
            (Self::Taken, Source::Comment | Source::Line(_)) => return Some(react(Reaction::Eyes)),
            (Self::Limited, Source::Comment | Source::Line(_)) => {
                return Some(react(Reaction::Confused));
            }
        };

        let body = format!(
            "{text}\n\n{MARKER}{self}:{installation}:{} -->",
            command.key
        );
        Some(match &command.source {
            Source::Comment | Source::Review => Action::Comment { number, body },
            Source::Line(thread) => Action::Reply {
                number,
                thread: thread.clone(),
                body,
            },
        })
    }
}

/// Returns the reply to `/cordon help`, for a repository with these labels.
pub fn help(fix_label: &str, investigate_label: &str, reviews: bool) -> Response {
    let [fix, investigate] =
        [fix_label, investigate_label].map(|label| posted::code(&label.into(), MAX_LABEL));
    let review = if reviews {
        "reviews a pull request again"
    } else {
        "would review a pull request, but reviews are off here"
    };

    Response::Reply(format!(
        "Cordon listens to people with write access.\n\n\
         - The label {fix} on an issue asks for a pull request.\n\
         - The label {investigate} asks for an analysis.\n\
         - `/cordon` and your own words ask for a change to a pull request that Cordon opened. \
         That works on a line of the code too, and so does a review that requests changes.\n\
         - `/cordon rebase` brings such a pull request up to date with its base.\n\
         - `/cordon review` {review}.\n\
         - When Cordon has posted a question, your next comment is the answer."
    ))
}
