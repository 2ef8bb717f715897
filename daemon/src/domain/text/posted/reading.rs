//! Markdown as a reader gets it. A forge looks for mentions there, so `&#64;ana` is one.

use std::sync::LazyLock;

use regex::Regex;

use super::edit::{Edit, pattern};
use crate::domain::text::words::without_markup;

/// An entity, or a character that a backslash escapes.
pub(super) static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"&#?[0-9A-Za-z]{1,32};|\\[[:punct:]]"));

/// A text with its entities and escapes decoded.
pub(super) struct Reading {
    pub text: String,
    /// For each byte of `text` and for its end, the position in the source.
    origins: Vec<usize>,
}

impl Reading {
    /// Decodes `source`, and leaves its other markup alone.
    pub(super) fn of(source: &str) -> Self {
        let mut text = String::new();
        let mut origins = Vec::new();
        let mut done = 0;

        for escape in ESCAPE.find_iter(source) {
            text += &source[done..escape.start()];
            origins.extend(done..escape.start());
            text += &decode(escape.as_str());
            origins.resize(text.len(), escape.start());
            done = escape.end();
        }

        text += &source[done..];
        origins.extend(done..=source.len());
        Self { text, origins }
    }

    /// Turns an edit of the decoded text into an edit of the source.
    pub(super) fn in_source(&self, edit: Edit) -> Edit {
        let bytes = self.origins[edit.bytes.start]..self.origins[edit.bytes.end];
        Edit::replace(bytes, edit.text)
    }
}

/// Returns the characters that one entity or escape stands for.
pub(super) fn decode(escape: &str) -> String {
    // The letters keep an entity for white space from being trimmed.
    let line = without_markup(&format!("a{escape}a"));
    line["a".len()..line.len() - "a\n".len()].into()
}
