//! The plan that posts a worker's question.

use super::texts::{OWN_WORDS, section};
use crate::domain::{
    job::{kind::Kind, record::Job},
    plan::{action::Action, marker::MARKER, record::Plan},
    text::posted::{self, Closing},
};

const MAX_QUESTION: usize = 8 << 10;

impl Plan {
    /// Returns the plan that posts the question that `job` waits with, if it has a place for one.
    ///
    /// A reviewer's question is for the operator alone.
    pub fn for_question(job: &Job, closing: &Closing, installation: &str) -> Option<Self> {
        let question = job.progress.question()?;
        let number = job
            .origin
            .number()
            .filter(|_| job.origin.kind != Kind::Review)?;
        let quote = posted::quoted(question, MAX_QUESTION);
        if quote.is_empty() {
            return None;
        }

        let text = format!(
            "A coding agent has a question, and Cordon job {} waits for the answer. The next \
             comment here from somebody with write access lets the job go on.{}",
            job.id,
            section(OWN_WORDS, &quote)
        );
        let body = format!(
            "{}\n\n{}",
            posted::whole_comment(&text, closing),
            question_marker(job, installation)
        );
        Some(Self::new(job, vec![Action::Comment { number, body }]))
    }
}

/// Returns the last line of the comment that posts the question of the job's latest run.
pub fn question_marker(job: &Job, installation: &str) -> String {
    format!("{MARKER}question:{installation}:{} -->", job.run())
}
