//! A line of text that is safe for a terminal, with its tone and margin.

use crate::text::visible;

/// One line of a description. Its text is safe to print to a terminal.
///
/// A line that is wider than the screen wraps into several rows.
#[derive(Clone, Debug)]
pub struct Line {
    /// What kind of line this is, which decides its style.
    pub tone: Tone,
    pub(crate) text: String,
    /// How many columns the rows after the first are indented by.
    pub(crate) indent: u8,
    /// The line number, for a line of code. 0 leaves the number's column blank.
    pub(crate) number: Option<u32>,
    /// The byte offset of the line in the log, evidence or patch that it came from.
    pub(crate) offset: Option<u64>,
}

/// The kind of a line. The console and the command line each choose a style for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    /// Ordinary text.
    Plain,
    /// Background that a reader can skip.
    Faint,
    /// The heading of a section.
    Heading,
    /// Something to know before deciding.
    Caution,
    /// A result that passed.
    Good,
    /// A failure or a violation.
    Bad,
    /// Somebody else's words. A bar sets them off, so that they cannot pass for Cordon's.
    Quoted,
    /// The line that starts a file in a diff.
    File,
    /// The line that starts a hunk in a diff, or another line that names a place.
    Hunk,
    /// A line that a diff adds.
    Added,
    /// A line that a diff removes.
    Removed,
}

impl Line {
    /// Makes a line, and spells out whatever in `text` could act in a terminal.
    pub(crate) fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self {
            tone,
            text: visible(text.as_ref()),
            indent: 2,
            number: None,
            offset: None,
        }
    }

    /// Makes a line of ordinary text.
    pub(crate) fn plain(text: impl AsRef<str>) -> Self {
        Self::new(Tone::Plain, text)
    }

    /// Makes an empty line.
    pub(crate) fn blank() -> Self {
        Self::plain("")
    }

    /// Makes a caution that starts with `!`, so that it stands out without colour too.
    pub(crate) fn warning(text: impl AsRef<str>) -> Self {
        Self::new(Tone::Caution, format!("! {}", text.as_ref()))
    }

    /// Sets how far the rows after the first are indented when the line wraps.
    pub(crate) fn with_indent(self, indent: u8) -> Self {
        Self { indent, ..self }
    }

    /// Sets the number that the margin shows.
    pub(crate) fn with_number(self, number: Option<u32>) -> Self {
        Self { number, ..self }
    }

    /// Returns the text without its margin.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns what to print before a row of this line: a quote's bar, a number or an indent.
    pub fn margin(&self, is_first_row: bool) -> String {
        if self.tone == Tone::Quoted {
            return "  │ ".into();
        }
        match (self.number, is_first_row) {
            (Some(0), true) => " ".repeat(6),
            (Some(number), true) => format!("{number:>5} "),
            (Some(_), false) => "     ↪ ".into(),
            (None, true) => String::new(),
            (None, false) => " ".repeat(self.indent.into()),
        }
    }
}
