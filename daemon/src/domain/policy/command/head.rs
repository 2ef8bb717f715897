//! Checks that a command for a review is about the commit that would be reviewed.

use super::parse::PREFIX;
use crate::domain::{
    facts::{Comment, Pull},
    ids::Sha,
};

/// With fewer digits, a fork's owner could find another commit that starts with the same ones.
const LEAST_DIGITS: usize = 12;

/// Returns a message if a command for a review may not be about the pull request's present head.
///
/// `named` is the start of the commit id that the `comment` gives. `admits_a_fork` says that the
/// command alone lets a fork's code run. A push that slips in behind the command must then not be
/// what runs. `seen` is the head that a poll found before the command was given.
pub fn check_head(
    pull: &Pull,
    named: Option<&str>,
    comment: &Comment,
    admits_a_fork: bool,
    seen: Option<&Sha>,
) -> Result<(), String> {
    let head = &pull.revision.commit;
    if let Some(named) = named
        && !head.as_str().starts_with(named)
    {
        return Err(format!(
            "its head is {head:.LEAST_DIGITS$}, not {named:.40}"
        ));
    }

    let is_named = named.is_some_and(|named| named.len() >= LEAST_DIGITS);
    let was_seen_before = seen == Some(head);
    let updated_at = pull.issue.updated_at;
    let is_unchanged_since = updated_at.is_some_and(|at| at <= comment.written_at);
    let is_pinned = is_named || was_seen_before || is_unchanged_since;
    if admits_a_fork && !is_pinned {
        return Err(format!(
            "its head may have moved since. \
             Look at it, then comment `{PREFIX} review {head:.LEAST_DIGITS$}`"
        ));
    }
    Ok(())
}
