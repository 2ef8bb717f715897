//! Lets a sandbox draw on the operator's terminal, and do nothing else with it.
//!
//! The output is parsed, and only what is listed here is written anew. So the sandbox cannot reach
//! the clipboard, the title, a link, an image, a file transfer or the history. It cannot ask the
//! terminal anything either, since the answer would arrive as if the operator had typed it.

use std::{collections::BTreeSet, fmt::Write, mem};

use cordon_console::text::is_unsafe;
use vte::{Params, Parser, Perform};

/// Backspace, tab, line feed and carriage return.
const CONTROLS: &[u8] = b"\x08\t\n\r";
/// The final bytes that move the cursor, erase, insert, scroll, or set colours or a scroll region.
const DRAWING: &str = "@ABCDEFGHJKLMPSTXZ`dfmr";
/// Saving and restoring the cursor, moving by a line, and the keypad's modes.
const ESCAPES: &[u8] = b"78DEM=>";
/// The private modes that are off unless a program sets them: the cursor keys' mode, the other
/// screen in three spellings, and bracketed paste.
const MODES_THAT_ARE_OFF: [u16; 5] = [1, 47, 1047, 1049, 2004];
/// Those that are on: wrapping, and showing the cursor.
const MODES_THAT_ARE_ON: [u16; 2] = [7, 25];
/// Erasing with this number erases the terminal's history.
const ERASE_HISTORY: u16 = 3;
/// Plain colours, the usual keypad, and no scroll region. Ending that region moves the cursor.
const PLAIN: &str = "\x1b[0m\x1b>\x1b7\x1b[r\x1b8";

/// Filters one shell's output, however that is cut into pieces.
#[derive(Default)]
pub struct Filter {
    parser: Parser,
    writer: Writer,
}

#[derive(Default)]
struct Writer {
    text: String,
    /// The private modes that are not as they were at the start.
    changed_modes: BTreeSet<u16>,
    has_drawn: bool,
}

impl Filter {
    /// Returns what may be written of the next piece of output.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.parser.advance(&mut self.writer, bytes);
        mem::take(&mut self.writer.text)
    }

    /// Returns what undoes all that the shell may have left changed.
    pub fn finish(self) -> String {
        let mut text = String::new();
        for mode in self.writer.changed_modes {
            let action = if MODES_THAT_ARE_ON.contains(&mode) {
                'h'
            } else {
                'l'
            };
            write!(text, "\x1b[?{mode}{action}").ok();
        }
        if self.writer.has_drawn {
            text += PLAIN;
        }
        text
    }
}

impl Writer {
    fn draw(&mut self, params: &Params, action: char) {
        let first = params.iter().flatten().next();
        if action == 'J' && first >= Some(&ERASE_HISTORY) {
            return;
        }
        // With several numbers, this is a kind of mouse tracking.
        if action == 'T' && params.len() > 1 {
            return;
        }

        let join = |numbers: &[u16]| Vec::from_iter(numbers.iter().map(u16::to_string)).join(":");
        let numbers = Vec::from_iter(params.iter().map(join)).join(";");
        write!(self.text, "\x1b[{numbers}{action}").ok();
        self.has_drawn = true;
    }

    fn set_mode(&mut self, mode: u16, action: char) {
        let is_usually_on = MODES_THAT_ARE_ON.contains(&mode);
        if !is_usually_on && !MODES_THAT_ARE_OFF.contains(&mode) {
            return;
        }

        write!(self.text, "\x1b[?{mode}{action}").ok();
        if (action == 'h') == is_usually_on {
            self.changed_modes.remove(&mode);
        } else {
            self.changed_modes.insert(mode);
        }
    }
}

impl Perform for Writer {
    fn print(&mut self, c: char) {
        self.text.push(if is_unsafe(c) {
            char::REPLACEMENT_CHARACTER
        } else {
            c
        });
    }

    fn execute(&mut self, byte: u8) {
        if CONTROLS.contains(&byte) {
            self.text.push(byte.into());
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: char) {
        match (intermediates, action) {
            _ if ignore => {}
            ([], _) if DRAWING.contains(action) => self.draw(params, action),
            (b"?", 'h' | 'l') => {
                for mode in params.iter().flatten() {
                    self.set_mode(*mode, action);
                }
            }
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], ignore: bool, byte: u8) {
        if intermediates.is_empty() && !ignore && ESCAPES.contains(&byte) {
            self.text.extend(['\x1b', byte.into()]);
            self.has_drawn = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Filters one byte at a time, as a sandbox may send it.
    fn filtered(bytes: &[u8]) -> String {
        let mut filter = Filter::default();
        bytes.chunks(1).map(|byte| filter.push(byte)).collect()
    }

    #[test]
    fn text_colours_and_the_cursor_pass() {
        let drawing = "h\u{e9}\t\x1b[1;38:5:9mred\x1b[0m\r\n\x1b[2;3H\x1b[2J\x1b[?1049h\x1b7";
        assert_eq!(filtered(drawing.as_bytes()), drawing);
    }

    #[test]
    fn nothing_passes_that_acts_outside_the_screen_or_asks_a_question() {
        for hostile in [
            &b"\x1b]52;c;aGk=\x07"[..],
            b"\x1b]0;title\x1b\\",
            b"\x1b]8;;https://example.com\x1b\\",
            b"\x1bPtmux;\x1b\x1b]52;c;aGk=\x07\x1b\\",
            b"\x1b_Gf=100;AAAA\x1b\\",
            b"\x1b[6n\x1b[c\x1b[>c\x1b[21t\x1b[?1$p\x1bZ\x05",
            b"\x1b[3J\x1bc\x1b[5i\x1b[?1000h\x1b[>1u\x1b(0\x07",
            "\u{9d}\u{9b}".as_bytes(),
        ] {
            let passed = filtered(hostile).replace(char::REPLACEMENT_CHARACTER, "");
            assert_eq!(passed, "", "{}", hostile.escape_ascii());
        }
    }

    #[test]
    fn the_end_undoes_what_was_left_changed() {
        let mut filter = Filter::default();
        filter.push(b"\x1b[?1049;2004h\x1b[?25l\x1b[?2004l\x1b[8m");
        assert_eq!(filter.finish(), format!("\x1b[?25h\x1b[?1049l{PLAIN}"));
    }
}
