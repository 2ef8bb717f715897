//! The building blocks of a description: fields, quotes and sections.

use super::line::{Line, Tone};
use crate::text::visible_lines;

/// Makes a line with a name in one column and its value in the next.
pub(super) fn field(name: &str, value: impl AsRef<str>) -> Line {
    Line::plain(format!("{name:<10}{}", value.as_ref())).with_indent(10)
}

/// Sets off text that somebody other than Cordon wrote.
pub(super) fn quote(text: &str) -> Vec<Line> {
    visible_lines(text)
        .trim_end()
        .lines()
        .map(|line| Line::new(Tone::Quoted, line))
        .collect()
}

/// Appends a heading and its body, after a blank line unless they come first.
pub(super) fn push_section(lines: &mut Vec<Line>, heading: &str, body: Vec<Line>) {
    if !lines.is_empty() {
        lines.push(Line::blank());
    }
    lines.push(Line::new(Tone::Heading, heading));
    lines.extend(body);
}

/// Turns one of the API's names, such as `secret_found`, into words.
pub(crate) fn in_words(name: &str) -> String {
    name.replace('_', " ")
}
