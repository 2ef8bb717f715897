//! Makes outside text safe for a terminal. What could act or hide is spelled out.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// On one letter. No language needs more.
const MAX_MARKS: usize = 3;
const LONGEST_CODE: usize = 48;

/// For one line: a line feed is spelled out too.
pub fn visible(text: &str) -> String {
    spelled(text, MAX_MARKS)
}

/// For code, where even an accent that combines with the letter before it can hide something.
pub fn exact(text: &str) -> String {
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
                _ if !is_unsafe(c) && (is_usual || c.is_ascii() || at == 0 && columns_of(c) > 0) => {
                    shown.push(c)
                }
                _ => shown += &format!("<U+{:04X}>", u32::from(c)),
            }
        }
    }
    shown
}

/// This selector makes the character before it two columns wide.
fn columns_of(c: char) -> usize {
    if c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) }
}

/// For text that keeps its lines.
pub fn visible_lines(text: &str) -> String {
    text.replace("\r\n", "\n").split('\n').map(visible).collect::<Vec<_>>().join("\n")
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
        || matches!(c, '\u{34f}' | '\u{600}'..='\u{605}' | '\u{6dd}' | '\u{70f}' | '\u{890}' | '\u{891}' | '\u{8e2}' | '\u{d4e}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{ff9e}' | '\u{ff9f}' | '\u{fff0}'..='\u{fff8}' | '\u{110bd}' | '\u{110cd}' | '\u{13430}'..='\u{1343f}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}')
}

/// Cuts safe text to a number of columns, and marks the cut.
pub fn fit(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    format!("{}…", &text[..bytes_within(text, columns.saturating_sub(1))])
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
    &text[..text[..fits].rfind(' ').filter(|space| *space > fits / 2).map_or(fits, |space| space + 1)]
}

/// Bytes that are not UTF-8 are spelled out.
pub fn decoded(bytes: &[u8]) -> String {
    let chunk =
        |chunk: std::str::Utf8Chunk<'_>| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    bytes.utf8_chunks().map(chunk).collect()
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

/// Turns a log's chunks into safe text, without colour codes, and with a line for each state of a
/// progress bar. A chunk may end inside a character, a line ending or a code.
#[derive(Default)]
pub struct Decoder {
    partial: Vec<u8>,
    /// What may yet turn out to be a colour code.
    code: String,
    after_return: bool,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.partial.extend_from_slice(bytes);
        let incomplete = self.partial.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = self.partial.split_off(self.partial.len() - incomplete);
        let mut text = String::new();
        for c in String::from_utf8_lossy(&std::mem::replace(&mut self.partial, rest)).chars() {
            match (self.code.len(), c) {
                (1, '[') | (2..LONGEST_CODE, '0'..='9' | ';' | ':') => self.code.push(c),
                (2.., 'm') => self.code.clear(),
                _ => {
                    text.extend(self.code.drain(..));
                    match c {
                        '\x1b' => self.code.push(c),
                        '\n' if self.after_return => {}
                        '\r' => text.push('\n'),
                        _ => text.push(c),
                    }
                }
            }
            self.after_return = c == '\r';
        }
        visible_lines(&text)
    }

    pub fn finish(self) -> String {
        visible(&(self.code + &String::from_utf8_lossy(&self.partial)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_could_act_or_hide_is_spelled_out() {
        assert_eq!(visible("\x1b]0;a\x07\u{9b}2J\u{202e}b\r\né"), "^[]0;a^G<U+009B>2J<U+202E>b^M^Jé");
    }

    #[test]
    fn all_that_unicode_calls_ignorable_is_spelled_out() {
        let ignorable = regex::Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}--[\x{FE0E}\x{FE0F}]]").unwrap();
        let all: String = ('\0'..=char::MAX).collect();
        assert_eq!(ignorable.find_iter(&all).find(|found| !found.as_str().starts_with(is_unsafe)), None);
    }

    #[test]
    fn accents_stay_in_prose_and_piles_of_them_do_not() {
        assert_eq!([visible("e\u{301} हिंदी"), exact("e\u{301}é")], ["e\u{301} हिंदी", "e<U+0301>é"]);
        assert_eq!(visible(&format!("a{}", "\u{301}".repeat(4))), format!("a{}", "<U+0301>".repeat(4)));
    }

    #[test]
    fn a_log_loses_its_colours_and_nothing_else() {
        assert_eq!(
            Decoder::default().push(b"\x1b[1;32mok\x1b[0m\r\n10%\r99%\x1b[2J\n"),
            "ok\n10%\n99%^[[2J\n"
        );
    }

    proptest! {
            #[test]
            fn a_log_reads_the_same_however_it_is_cut(text in "(.|\r\n|\r|\n|\x1b|\x1b\\[1|m){0,30}", size in 1..5usize) {
                let mut decoder = Decoder::default();
                let shown = text.as_bytes().chunks(size).map(|chunk| decoder.push(chunk)).collect::<String>() + &decoder.finish();
                prop_assert!(!shown.chars().any(|c| c != '\n' && is_unsafe(c)));
                let mut whole = Decoder::default();
                // Whether a combining mark is spelled out depends on its neighbours.
    if text.graphemes(true).all(|cluster| cluster.is_ascii() || cluster.chars().count() == 1) { prop_assert_eq!(shown, whole.push(text.as_bytes()) + &whole.finish()); }
            }

            #[test]
            fn a_row_fits_and_takes_something(text in "[a 漢é]{0,60}", columns in 2..20usize) {
                let row = wrap(&text, columns);
                prop_assert!(row.width() <= columns && text.starts_with(row) && row.is_empty() == text.is_empty());
            }
        }
}
