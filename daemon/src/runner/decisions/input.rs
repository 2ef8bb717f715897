//! Checks what an operator typed.

use super::error::{DecisionError, Result};
use crate::domain::text::secrets::Scanner;

/// The most bytes in a title, a reason or a range.
pub const MAX_LINE: usize = 1 << 10;
/// The most bytes in a note or in the body of a request.
pub const MAX_TEXT: usize = 256 << 10;

/// Returns an error if `text` has more than `limit` bytes. The message calls the text `what`.
pub fn check_length(what: &str, text: &str, limit: usize) -> Result<()> {
    if text.len() <= limit {
        return Ok(());
    }
    let message = format!(
        "the {what} has {} bytes\nShorten it to {limit}.",
        text.len()
    );
    Err(DecisionError::Invalid(message))
}

/// Returns an error if `text` has a secret. The text is stored, and may be posted or reach a
/// worker.
pub fn check_has_no_secret(scanner: &Scanner, text: Option<&str>) -> Result<()> {
    match scanner.find(text.unwrap_or_default().as_bytes()).pop() {
        Some(hit) => Err(DecisionError::Invalid(format!(
            "that text has {} in it\nRemove it.",
            hit.what
        ))),
        None => Ok(()),
    }
}

/// Returns an operator's note for the worker, or `None` if it is blank.
pub fn checked_note(scanner: &Scanner, note: Option<String>) -> Result<Option<String>> {
    check_length("note", note.as_deref().unwrap_or_default(), MAX_TEXT)?;
    check_has_no_secret(scanner, note.as_deref())?;
    Ok(note.filter(|note| !note.trim().is_empty()))
}
