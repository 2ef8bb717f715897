//! Fits text to a number of columns. The text must already be safe for a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Makes the character before it an emoji, which is two columns wide.
const EMOJI_SELECTOR: char = '\u{fe0f}';

/// Cuts safe text to a number of columns, and marks the cut with `…`.
pub fn fit(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    let end = bytes_within(text, columns.saturating_sub(1));
    format!("{}…", &text[..end])
}

/// Adds spaces after safe text until it fills a number of columns. Wider text is not cut.
pub fn pad(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(text.width())))
}

/// Returns the first row of safe text, broken after a space if its second half has one.
///
/// The row is empty only if the text is, so a caller that wraps the rest always comes to an end.
pub fn wrap(text: &str, columns: usize) -> &str {
    let first_character = text.ceil_char_boundary(1);
    let end = bytes_within(text, columns).max(first_character);
    if end == text.len() {
        return text;
    }

    match text[..end].rfind(' ') {
        Some(space) if space > end / 2 => &text[..=space],
        _ => &text[..end],
    }
}

/// Returns how many columns a character adds to the text before it.
pub(super) fn char_width(c: char) -> usize {
    if c == EMOJI_SELECTOR {
        1
    } else {
        c.width().unwrap_or(0)
    }
}

/// Returns the length in bytes of the longest start of `text` that fits.
fn bytes_within(text: &str, columns: usize) -> usize {
    let mut used = 0;
    for (index, c) in text.char_indices() {
        used += char_width(c);
        if used > columns {
            return index;
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_row_fits_and_takes_something(text in "[a 漢é]{0,60}", columns in 2..20usize) {
            let row = wrap(&text, columns);
            prop_assert!(row.width() <= columns && text.starts_with(row));
            prop_assert_eq!(row.is_empty(), text.is_empty());
        }
    }
}
