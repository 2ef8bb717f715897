//! Turns a log into safe text as its chunks arrive.

use std::mem;

use super::escape::{visible, visible_lines};

/// An escape sequence that grows longer than this is not taken for a colour code.
const MAX_COLOUR_CODE_BYTES: usize = 48;

/// Turns a log's chunks into text that is safe for a terminal.
///
/// Colour codes are dropped, and each state of a progress bar gets a line of its own. A chunk may
/// end inside a character, a line ending or a colour code.
#[derive(Default)]
pub struct Decoder {
    /// The bytes of a character whose end has not arrived.
    partial_character: Vec<u8>,
    /// The start of what may turn out to be a colour code, such as `ESC [ 1 ; 32 m`.
    partial_code: String,
    after_carriage_return: bool,
}

impl Decoder {
    /// Decodes the next chunk. What the chunk leaves incomplete is held for the next call.
    pub fn push(&mut self, chunk: &[u8]) -> String {
        let mut bytes = mem::take(&mut self.partial_character);
        bytes.extend_from_slice(chunk);
        let incomplete = bytes
            .utf8_chunks()
            .last()
            .map_or(0, |last| last.invalid().len());
        self.partial_character = bytes.split_off(bytes.len() - incomplete);

        let mut text = String::new();
        for c in String::from_utf8_lossy(&bytes).chars() {
            self.push_character(c, &mut text);
            self.after_carriage_return = c == '\r';
        }
        visible_lines(&text)
    }

    /// Returns what was still held when the log ended, as safe text.
    pub fn finish(self) -> String {
        visible(&(self.partial_code + &String::from_utf8_lossy(&self.partial_character)))
    }

    fn push_character(&mut self, c: char, text: &mut String) {
        match (self.partial_code.len(), c) {
            (1, '[') | (2..MAX_COLOUR_CODE_BYTES, '0'..='9' | ';' | ':') => {
                self.partial_code.push(c);
            }
            (2.., 'm') => self.partial_code.clear(),
            _ => {
                // What was held is no colour code after all, so it is shown.
                text.extend(self.partial_code.drain(..));
                match c {
                    '\x1b' => self.partial_code.push(c),
                    '\n' if self.after_carriage_return => {}
                    '\r' => text.push('\n'),
                    _ => text.push(c),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use unicode_segmentation::UnicodeSegmentation;

    use super::*;
    use crate::text::escape::is_unsafe;

    #[test]
    fn a_log_loses_its_colours_and_nothing_else() {
        assert_eq!(
            Decoder::default().push(b"\x1b[1;32mok\x1b[0m\r\n10%\r99%\x1b[2J\n"),
            "ok\n10%\n99%^[[2J\n"
        );
    }

    proptest! {
        #[test]
        fn a_log_reads_the_same_however_it_is_cut(
            text in "(.|\r\n|\r|\n|\x1b|\x1b\\[1|m){0,30}",
            size in 1..5usize,
        ) {
            let mut decoder = Decoder::default();
            let mut shown = String::new();
            for chunk in text.as_bytes().chunks(size) {
                shown += &decoder.push(chunk);
            }
            shown += &decoder.finish();
            prop_assert!(!shown.chars().any(|c| c != '\n' && is_unsafe(c)));

            // Whether a combining mark is spelled out depends on its neighbours.
            let has_no_marks = text
                .graphemes(true)
                .all(|cluster| cluster.is_ascii() || cluster.chars().count() == 1);
            if has_no_marks {
                let mut whole = Decoder::default();
                prop_assert_eq!(shown, whole.push(text.as_bytes()) + &whole.finish());
            }
        }
    }
}
