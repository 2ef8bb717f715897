//! A line of text, and how it is set.

use crate::text::visible;

/// Its text is safe for a terminal.
#[derive(Clone, Debug)]
pub struct Line {
    pub tone: Tone,
    pub(crate) text: String,
    /// How far its later rows are set in.
    pub(crate) indent: u8,
    /// For a line of code: its number, or 0 if it has none.
    pub(crate) number: Option<u32>,
    /// Where it is in the file that it came from.
    pub(crate) at: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Faint,
    Heading,
    Caution,
    Good,
    Bad,
    /// Somebody else's words. They are set off by a bar, so that they cannot pass for Cordon's.
    Quoted,
    File,
    Hunk,
    Added,
    Removed,
}

impl Line {
    pub(crate) fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self {
            tone,
            text: visible(text.as_ref()),
            indent: 2,
            number: None,
            at: None,
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What a row of this line starts with.
    pub fn margin(&self, is_first: bool) -> String {
        match (self.tone, self.number, is_first) {
            (Tone::Quoted, ..) => "  │ ".into(),
            (_, Some(_), false) => "     ↪ ".into(),
            (_, Some(0), true) => " ".repeat(6),
            (_, Some(number), true) => format!("{number:>5} "),
            (_, None, false) => " ".repeat(self.indent.into()),
            (_, None, true) => String::new(),
        }
    }
}
