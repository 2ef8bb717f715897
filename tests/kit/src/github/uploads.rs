//! The files that people upload to an issue.

use super::{
    State,
    server::{Answer, Call},
};

/// The uploaded files.
#[derive(Default)]
pub struct Uploads;

/// Answers a request that is about an uploaded file.
pub(super) fn answer(_: &mut State, _: &Call) -> Option<Answer> {
    None
}
