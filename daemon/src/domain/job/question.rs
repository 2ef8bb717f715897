//! A worker's question on its way to the forge, and the answers that people give there.

use serde::{Deserialize, Serialize};

use super::request::RequestComment;
use crate::domain::ids::Digest;

/// How many answers a job keeps. It keeps the latest.
pub const MAX_ANSWERS: usize = 5;
/// The most bytes that a job keeps of one answer.
pub const MAX_ANSWER_BYTES: usize = 8 << 10;

/// What has become of the question that a job waits with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Asking {
    /// The question had a secret, which is now masked. Only a person can have it posted.
    pub had_a_secret: bool,
    /// A person or the config has approved posting the question.
    pub is_approved: bool,
    /// Posting it has failed. Only a person can have that tried again.
    pub was_refused: bool,
    /// What people without write access have answered. An operator may take one of these.
    pub offered: Vec<RequestComment>,
}

impl Asking {
    /// Returns true if nothing has become of a question yet, or the job has none.
    pub fn is_untouched(&self) -> bool {
        *self == Self::default()
    }
}

/// Returns the name by which an operator takes an offered answer.
///
/// The name covers the text. So an answer that was edited after the operator read it is not taken.
pub fn answer_id(answer: &RequestComment) -> String {
    let whole = format!("{}\0{}", answer.author, answer.body.raw());
    format!("{:.20}", Digest::of(whole))
}
