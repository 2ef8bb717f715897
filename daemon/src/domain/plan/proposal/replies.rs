//! The replies of a revision to its review threads.

use super::texts::OWN_WORDS;
use crate::domain::{
    facts::Thread,
    job::record::Job,
    plan::{action::Action, marker::REPLY_MARKER, worker_result::ThreadReply},
    text::posted::{self, Closing},
};

/// Each reply is a write of its own, and forges limit those.
const MAX_REPLIES: usize = 30;
const MAX_REPLY: usize = 4 << 10;

/// Returns a write for each of the request's `threads` that the worker has `replied` in.
///
/// A thread gets one reply at most. A reply to a thread that the worker was not shown is left out.
pub fn replies(
    job: &Job,
    threads: &[Thread],
    replied: &[ThreadReply],
    closing: &Closing,
    installation: &str,
) -> Vec<Action> {
    let write = |(place, thread): (usize, &Thread)| {
        let reply = replied.iter().find(|reply| reply.thread == place)?;
        let quote = posted::quoted(&reply.body, MAX_REPLY);
        if quote.is_empty() {
            return None;
        }

        let text = format!("A coding agent answers. {OWN_WORDS}\n\n{quote}");
        let marker = format!(
            "{REPLY_MARKER}{installation}:{}:{} -->",
            job.run(),
            thread.id
        );
        Some(Action::Reply {
            number: job.origin.number()?,
            thread: thread.clone(),
            body: format!("{}\n\n{marker}", posted::whole_comment(&text, closing)),
        })
    };

    let numbered = (1..).zip(threads);
    numbered.filter_map(write).take(MAX_REPLIES).collect()
}
