//! Makes outside text safe for a terminal. What could act or hide is spelled out.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const LONGEST_CODE: usize = 48;

/// For one line: a line feed is spelled out too.
pub fn visible(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown += "    ",
            '\0'..='\x1f' | '\x7f' => shown.extend(['^', char::from(c as u8 ^ 0x40)]),
            _ if is_unsafe(c) => shown += &format!("<U+{:04X}>", u32::from(c)),
            _ => shown.push(c),
        }
    }
    shown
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
        // This selector makes the character before it two columns wide.
        used += if *c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) };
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
            prop_assert_eq!(shown, whole.push(text.as_bytes()) + &whole.finish());
        }

        #[test]
        fn a_row_fits_and_takes_something(text in "[a 漢é]{0,60}", columns in 2..20usize) {
            let row = wrap(&text, columns);
            prop_assert!(row.width() <= columns && text.starts_with(row) && row.is_empty() == text.is_empty());
        }
    }
}
