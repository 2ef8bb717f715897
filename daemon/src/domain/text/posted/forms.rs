//! The forms in which outside text is posted. No result is longer than the `bytes` asked for.

use super::{
    closing::Closing,
    edit::{Edit, apply},
    markdown, markup,
    outline::Outline,
    plain_text,
    quote::{self, trim_blank_lines},
};
use crate::domain::text::{
    hidden::without_comments, printable::printable, shorten::shorten, untrusted::Untrusted,
};

/// Stands before a part of a line while that is parsed, so that the part starts no block.
const START_OF_LINE: &str = "x ";

/// Returns `text` for a commit message.
pub fn plain(text: &Untrusted, bytes: usize, closing: &Closing) -> String {
    let source = printable(text.raw());
    render_within(source.trim(), bytes, |source| {
        plain_text::defuse(source, closing)
    })
}

/// Returns the first line of `text`, for a title. The result is empty if the text is blank.
pub fn one_line(text: &Untrusted, bytes: usize, closing: &Closing) -> String {
    let source = printable(text.raw());
    let first_line = source.trim().lines().next().unwrap_or_default();
    plain(&first_line.into(), bytes, closing)
}

/// Returns `text` for a part of a line of Markdown.
pub fn inline(text: &Untrusted, bytes: usize) -> String {
    render_within(on_one_line(text).trim(), bytes, render_inline)
}

/// Returns a name or a path as a code span, for a part of a line of Markdown.
pub fn code(text: &Untrusted, bytes: usize) -> String {
    render_within(&on_one_line(text), bytes, render_code)
}

/// Returns `text` as a quote, for a comment.
pub fn quoted(text: &Untrusted, bytes: usize) -> String {
    let source = printable(text.raw());
    render_within(trim_blank_lines(&source), bytes, |source| {
        let quote = quote::with_marks(&quote::with_fences_closed(source));
        let quote = markdown::defuse(&quote, &Closing::default());
        quote::with_fences_closed(&quote)
    })
}

/// Returns a comment that was put together from several parts, with nothing in it that acts.
///
/// Parts that are harmless alone can act together: one can define the address of another's image.
pub fn whole_comment(markdown: &str, closing: &Closing) -> String {
    quote::with_fences_closed(&markdown::defuse(markdown, closing))
}

/// Returns `text` as a quote, for a pull request's text. The result is empty if the text is blank.
///
/// A squash merge can turn that text into a commit message, where code is not special. So closing
/// keywords, trailers and CI switches are broken up in its code too.
pub fn description(text: &Untrusted, bytes: usize, closing: &Closing) -> String {
    // A template's hints to its author are comments, which readers are not meant to see.
    let source = printable(&without_comments(&printable(text.raw())));
    render_within(trim_blank_lines(&source), bytes, |source| {
        if source.is_empty() {
            return String::new();
        }
        // The edits for Markdown can join two lines, so both rules get a second look.
        let defuse = |text: &str| {
            let text = plain_text::defuse_for_a_merge(text, closing);
            whole_comment(&quote::without_commands(&text), closing)
        };
        quote::with_tags(&defuse(&defuse(source)))
    })
}

/// Returns a pull request's text that has several quotes, with no image that they make together.
pub fn whole_description(markdown: &str) -> String {
    apply(markdown, markup::images(&Outline::of(markdown)))
}

fn on_one_line(text: &Untrusted) -> String {
    printable(text.raw()).replace(['\n', '\t'], " ")
}

/// Renders ever less of `source`, until the result fits.
///
/// Escapes make text longer, and cutting the result could undo an escape.
fn render_within(source: &str, bytes: usize, render: impl Fn(&str) -> String) -> String {
    let mut source_bytes = bytes.min(source.len());
    loop {
        let rendered = render(&shorten(source, source_bytes));
        if rendered.len() <= bytes {
            return rendered;
        }

        source_bytes = source_bytes * 7 / 8;
        if source_bytes == 0 {
            return String::new();
        }
    }
}

fn render_inline(source: &str) -> String {
    // What follows on the line must not complete a code span or a tag that starts here.
    let line = format!("{START_OF_LINE}{source}");
    let prose = Outline::of(&line).prose;
    let backticks = prose.match_indices('`');
    let edits = backticks.map(|(position, _)| Edit::as_entity(&line, position));
    let line = apply(&line, edits.collect()) + " >";

    let line = markdown::defuse(&line, &Closing::default());
    let part = line.strip_prefix(START_OF_LINE);
    let part = part.and_then(|part| part.strip_suffix(" >"));
    part.unwrap_or("…").into()
}

fn render_code(source: &str) -> String {
    if source.is_empty() {
        return String::new();
    }
    let longest_run = source.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let backticks = "`".repeat(longest_run + 1);
    let space = if longest_run > 0 { " " } else { "" };
    render_inline(&format!("{backticks}{space}{source}{space}{backticks}"))
}
