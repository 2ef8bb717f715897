//! Cuts long text to a size.

const ELLIPSIS: char = '…';

/// Shortens `text` to about `bytes`, at a character boundary, and marks the cut.
pub fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let room = bytes.saturating_sub(ELLIPSIS.len_utf8());
    let end = text.floor_char_boundary(room);
    format!("{}{ELLIPSIS}", &text[..end])
}
