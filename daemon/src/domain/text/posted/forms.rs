//! The forms in which outside text is posted. No result is longer than the `bytes` asked for.

use pulldown_cmark::{Event, Parser, TextMergeStream};

use super::{defuse::defuse, markdown::Writer};
use crate::domain::text::{printable::printable, shorten::shorten, untrusted::Untrusted};

/// Returns `text` for a place that is not Markdown, such as a commit message.
pub fn plain(text: &Untrusted, bytes: usize) -> String {
    let source = printable(text.raw());
    render_within(source.trim(), bytes, defuse)
}

/// Returns the first line of `text`, for a title. The result is empty if the text is blank.
pub fn one_line(text: &Untrusted, bytes: usize) -> String {
    let source = printable(text.raw());
    let first_line = source.trim().lines().next().unwrap_or_default();
    plain(&first_line.into(), bytes)
}

/// Returns `text` for a part of a line of Markdown. Only code spans keep their meaning.
pub fn inline(text: &Untrusted, bytes: usize) -> String {
    render_within(on_one_line(text).trim(), bytes, render_inline)
}

/// Returns a name or a path as a code span, for a part of a line of Markdown.
pub fn code(text: &Untrusted, bytes: usize) -> String {
    render_within(&on_one_line(text), bytes, render_code)
}

/// Returns a block quote that keeps paragraphs, lists and code, and renders all else literally.
///
/// The Markdown is written anew from its parse. Escaping the source would depend on the forge
/// parsing the source exactly as Cordon does.
pub fn quoted(text: &Untrusted, bytes: usize) -> String {
    render_within(&printable(text.raw()), bytes, render_quote)
}

fn on_one_line(text: &Untrusted) -> String {
    printable(text.raw()).replace(['\n', '\t'], " ")
}

/// Renders ever less of `source`, until the result fits.
///
/// Escapes and links make text longer, and cutting the result could undo an escape.
fn render_within(source: &str, bytes: usize, render: impl Fn(&str) -> String) -> String {
    let mut source_bytes = bytes;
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
    let mut writer = Writer::default();
    let pieces: Vec<_> = source.split('`').collect();
    for (index, &piece) in pieces.iter().enumerate() {
        let is_between_backticks = index % 2 == 1 && index + 1 < pieces.len();
        if is_between_backticks && !piece.is_empty() {
            writer.write(Event::Code(piece.into()));
        } else {
            writer.write(Event::Text(piece.into()));
        }
    }
    defuse(&writer.finish())
}

fn render_code(source: &str) -> String {
    let mut writer = Writer::default();
    writer.write(Event::Code(source.into()));
    defuse(&writer.finish())
}

fn render_quote(source: &str) -> String {
    let mut writer = Writer::default();
    // Merging puts a word that was spelled with entities together, so a secret in it can be found.
    for event in TextMergeStream::new(Parser::new(source)) {
        writer.write(event);
    }

    // An entity can stand for a control character.
    let markdown = printable(&writer.finish());
    let lines: Vec<_> = defuse(markdown.trim())
        .lines()
        .map(|line| format!("> {line}").trim_end().to_owned())
        .collect();
    lines.join("\n")
}
