//! Makes outside text safe for a terminal. What could act or hide is spelled out.

mod columns;
mod decoder;

use columns::columns_of;
pub use columns::{fit, pad, wrap};
pub use decoder::Decoder;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// On one letter. No language needs more.
const MAX_MARKS: usize = 3;

/// For one line: a line feed is spelled out too.
pub fn visible(text: &str) -> String {
    spelled(text, MAX_MARKS)
}

/// For code, where even an accent that combines with the letter before it can hide something.
pub(crate) fn exact(text: &str) -> String {
    spelled(text, 0)
}

/// Programs disagree on the width of an unusual cluster, and what one counts short is pushed off the screen.
fn spelled(text: &str, marks: usize) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for cluster in text.graphemes(true) {
        let width = cluster.width();
        let is_usual = width == cluster.chars().map(columns_of).sum::<usize>()
            && width > 0
            && cluster.chars().count() <= 1 + marks
            && !cluster.starts_with(is_unsafe);
        for (at, c) in cluster.char_indices() {
            match c {
                '\t' => shown += "    ",
                '\0'..='\x1f' | '\x7f' => shown.extend(['^', char::from(c as u8 ^ 0x40)]),
                _ if !is_unsafe(c)
                    && (is_usual || c.is_ascii() || at == 0 && columns_of(c) > 0) =>
                {
                    shown.push(c)
                }
                _ => shown += &format!("<U+{:04X}>", u32::from(c)),
            }
        }
    }
    shown
}

/// For text that keeps its lines.
pub fn visible_lines(text: &str) -> String {
    text.replace("\r\n", "\n")
        .split('\n')
        .map(visible)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Controls, and the characters that reorder text or take no room.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{ad}'
                | '\u{61c}'
                | '\u{115f}'
                | '\u{1160}'
                | '\u{180e}'
                | '\u{3164}'
                | '\u{feff}'
                | '\u{ffa0}'
        )
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
        || matches!(c, '\u{fe00}'..='\u{fe0d}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
        || matches!(
            c,
            '\u{34f}' | '\u{600}'..='\u{605}' | '\u{6dd}' | '\u{70f}' | '\u{890}' | '\u{891}'
        )
        || matches!(
            c,
            '\u{8e2}' | '\u{d4e}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        )
        || matches!(
            c,
            '\u{ff9e}' | '\u{ff9f}' | '\u{fff0}'..='\u{fff8}' | '\u{110bd}' | '\u{110cd}'
        )
        || matches!(c, '\u{13430}'..='\u{1343f}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}')
}

/// Bytes that are not UTF-8 are spelled out.
pub fn decoded(bytes: &[u8]) -> String {
    let chunk = |chunk: std::str::Utf8Chunk<'_>| {
        format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())
    };
    bytes.utf8_chunks().map(chunk).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_could_act_or_hide_is_spelled_out() {
        assert_eq!(
            visible("\x1b]0;a\x07\u{9b}2J\u{202e}b\r\né"),
            "^[]0;a^G<U+009B>2J<U+202E>b^M^Jé"
        );
    }

    #[test]
    fn all_that_unicode_calls_ignorable_is_spelled_out() {
        let ignorable =
            regex::Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}--[\x{FE0E}\x{FE0F}]]").unwrap();
        let all: String = ('\0'..=char::MAX).collect();
        assert_eq!(
            ignorable
                .find_iter(&all)
                .find(|found| !found.as_str().starts_with(is_unsafe)),
            None
        );
    }

    #[test]
    fn accents_stay_in_prose_and_piles_of_them_do_not() {
        assert_eq!(
            [visible("e\u{301} हिंदी"), exact("e\u{301}é")],
            ["e\u{301} हिंदी", "e<U+0301>é"]
        );
        assert_eq!(
            visible(&format!("a{}", "\u{301}".repeat(4))),
            format!("a{}", "<U+0301>".repeat(4))
        );
    }
}
