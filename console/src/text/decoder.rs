//! Reads a log as it arrives.

use super::{visible, visible_lines};

const LONGEST_CODE: usize = 48;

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
        let incomplete = self
            .partial
            .utf8_chunks()
            .last()
            .map_or(0, |chunk| chunk.invalid().len());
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
    use unicode_segmentation::UnicodeSegmentation;

    use super::*;
    use crate::text::is_unsafe;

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
            let pushed: String = text.as_bytes().chunks(size).map(|chunk| decoder.push(chunk)).collect();
            let shown = pushed + &decoder.finish();
            prop_assert!(!shown.chars().any(|c| c != '\n' && is_unsafe(c)));
            // Whether a combining mark is spelled out depends on its neighbours.
            if text.graphemes(true).all(|cluster| cluster.is_ascii() || cluster.chars().count() == 1) {
                let mut whole = Decoder::default();
                prop_assert_eq!(shown, whole.push(text.as_bytes()) + &whole.finish());
            }
        }
    }
}
