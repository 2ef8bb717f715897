//! Small changes to a text, which leave all else as it was written.

use std::ops::Range;

use regex::Regex;

const LONGEST_WORD: usize = 2048;

/// A replacement for some bytes of a text.
pub(super) struct Edit {
    pub bytes: Range<usize>,
    pub text: String,
}

impl Edit {
    /// Returns an edit that puts `text` in the place of `bytes`.
    pub(super) fn replace(bytes: Range<usize>, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { bytes, text }
    }

    /// Returns an edit that adds `text` at `position`.
    pub(super) fn insert(position: usize, text: impl Into<String>) -> Self {
        Self::replace(position..position, text)
    }

    /// Returns an edit that spells an ASCII character as an entity. It then looks the same, and is
    /// not markup.
    ///
    /// A backslash would not do, since a bare address before it can swallow the backslash.
    pub(super) fn as_entity(source: &str, position: usize) -> Self {
        let entity = match source.as_bytes()[position] {
            b'<' => "&lt;".into(),
            b'&' => "&amp;".into(),
            other => format!("&#{other};"),
        };
        let start = position - usize::from(is_escaped(source, position));
        Self::replace(start..position + 1, entity)
    }
}

/// Returns `source` with the edits made. Of two edits that overlap, only the first is made.
pub(super) fn apply(source: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| edit.bytes.start);
    edits.dedup_by_key(|edit| edit.bytes.start);

    let mut edited = String::with_capacity(source.len());
    let mut done = 0;
    for edit in edits {
        if edit.bytes.start >= done {
            edited += &source[done..edit.bytes.start];
            edited += &edit.text;
            done = edit.bytes.end;
        }
    }
    edited + &source[done..]
}

/// Returns true if a backslash escapes the character at `position`.
pub(super) fn is_escaped(markdown: &str, position: usize) -> bool {
    let before = &markdown[..position];
    let backslashes = before.len() - before.trim_end_matches('\\').len();
    backslashes % 2 == 1
}

/// Returns the text between `position` and the last white space before it.
///
/// A very long word is not read, since a text can ask for it thousands of times. The start of an
/// address stands in for it, which is what calls for the most care.
pub(super) fn word_before(text: &str, position: usize) -> &str {
    let earliest = position.saturating_sub(LONGEST_WORD);
    match memchr::memrchr3(b' ', b'\t', b'\n', &text.as_bytes()[earliest..position]) {
        Some(space) => &text[earliest + space + 1..position],
        None if earliest == 0 => &text[..position],
        None => "www.",
    }
}

/// Compiles one of this folder's own patterns.
pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns in this folder are valid")
}
