//! Fits safe text to a number of columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Cuts safe text to a number of columns, and marks the cut.
pub fn fit(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    format!(
        "{}…",
        &text[..bytes_within(text, columns.saturating_sub(1))]
    )
}

/// Pads safe text to a number of columns.
pub fn pad(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(text.width())))
}

/// The first row of safe text, broken after a space where it can be. It is empty only if the text is.
pub fn wrap(text: &str, columns: usize) -> &str {
    let fits = bytes_within(text, columns).max(text.ceil_char_boundary(1));
    if fits == text.len() {
        return text;
    }
    &text[..text[..fits]
        .rfind(' ')
        .filter(|space| *space > fits / 2)
        .map_or(fits, |space| space + 1)]
}

fn bytes_within(text: &str, columns: usize) -> usize {
    let mut used = 0;
    let mut characters = text.char_indices();
    let over = characters.find(|(_, c)| {
        used += columns_of(*c);
        used > columns
    });
    over.map_or(text.len(), |(index, _)| index)
}

/// This selector makes the character before it two columns wide.
pub(super) fn columns_of(c: char) -> usize {
    if c == '\u{fe0f}' {
        1
    } else {
        c.width().unwrap_or(0)
    }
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
