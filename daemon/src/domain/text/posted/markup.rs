//! Finds the markup that acts: HTML, images, and entities for invisible characters.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    edit::{Edit, is_escaped, pattern, word_before},
    outline::Outline,
    reading::{ESCAPE, decode},
};
use crate::domain::text::printable::never_posted;

/// The start of a bare address. A forge links the whole word, whatever markup is in it.
pub(super) static ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)://|www\."));
/// The end of a paragraph, for every parser.
pub(super) static BLANK_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\n[ \t]*\n"));

static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"<[A-Za-z/!?]"));
/// These count even if they are never closed, as when a text was cut short.
static ALWAYS_ESCAPED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^<(!|img|picture|video|audio|script|iframe|svg)"));
static AUTOLINK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^<((https?|mailto):[!-;=?-_a-~]*|[A-Za-z0-9._+-]+@[A-Za-z0-9]+(\.[A-Za-z]+)+)>")
});
/// The marks of the quotes, lists and footnotes that a line is in.
pub(super) const CONTAINER_MARKS: &str = r"(?:[ \t>*+:0-9.)-]|\[\^[^\]\n]*\]:|\[[ xX]\])*";
static TAG_ON_A_NEW_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("(?m)^{CONTAINER_MARKS}<")));

/// A diagram that could load a picture.
static LOADS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)img|image|url|http|//|\\"));

/// Returns the edits that make the markup of a text harmless.
pub(super) fn edits(outline: &Outline<'_>) -> Vec<Edit> {
    let mut edits = html(outline);
    edits.extend(images(outline));
    edits.extend(diagrams(outline));
    edits.extend(invisible_entities(outline));
    edits
}

/// Escapes each `<` that could start HTML, so that a reader sees the tag as text.
fn html(outline: &Outline<'_>) -> Vec<Edit> {
    let Outline { source, prose, .. } = outline;
    let line_starts: Vec<_> = TAG_ON_A_NEW_LINE
        .find_iter(prose)
        .map(|found| found.end() - 1)
        .collect();

    let could_start_html = |&position: &usize| {
        let is_text =
            is_escaped(prose, position) && !ADDRESS.is_match(word_before(prose, position));
        if is_text || AUTOLINK.is_match(&prose[position..]) {
            return false;
        }
        // A block of HTML needs no `>`. Within a line, `a <b` is harmless until one follows.
        line_starts.binary_search(&position).is_ok()
            || ALWAYS_ESCAPED.is_match(&prose[position..])
            || is_followed_by_a_closing_bracket(outline, position)
    };
    TAG.find_iter(prose)
        .map(|tag| tag.start())
        .filter(could_start_html)
        .map(|position| Edit::as_entity(source, position))
        .collect()
}

fn is_followed_by_a_closing_bracket(outline: &Outline<'_>, position: usize) -> bool {
    let end = end_of_paragraph(&outline.prose, position);
    // The bracket may be in code. A mark of a block quote does not count.
    outline.source[position..end]
        .match_indices('>')
        .any(|(offset, _)| outline.prose.as_bytes()[position + offset] != b' ')
}

/// Turns each image into a link, which loads nothing until somebody clicks it.
pub(super) fn images(outline: &Outline<'_>) -> Vec<Edit> {
    let prose = &outline.prose;
    let has_definitions = outline.source.contains("]:");

    let mut edits = Vec::new();
    for (position, _) in prose.match_indices("![") {
        let rest = &outline.source[position..end_of_paragraph(prose, position)];
        if outline.images.contains(&position) {
            edits.push(Edit::replace(position..position + 2, "[image left out: "));
        } else if has_definitions || rest.contains("](") {
            // Another parser might see an image here. With the backslash it looks the same.
            edits.push(Edit::insert(position + 1, "\\"));
        }
    }
    edits
}

/// Has a diagram shown as its source, if drawing it could load a picture.
fn diagrams(outline: &Outline<'_>) -> Vec<Edit> {
    let mut edits = Vec::new();
    for block in &outline.blocks {
        let info = block.info.as_deref().unwrap_or_default().to_lowercase();
        let is_a_diagram = !info.starts_with("text ") && info.contains("mermaid");
        if is_a_diagram && LOADS.is_match(&outline.source[block.bytes.clone()]) {
            let after_the_fence = block.bytes.start + outline.fence(block).len();
            edits.push(Edit::insert(after_the_fence, "text "));
        }
    }
    edits
}

/// Has an entity shown as it was typed, if it stands for a character that is never posted.
fn invisible_entities(outline: &Outline<'_>) -> Vec<Edit> {
    ESCAPE
        .find_iter(&outline.prose)
        .filter(|escape| never_posted().is_match(&decode(escape.as_str())))
        .map(|escape| Edit::as_entity(outline.source, escape.start()))
        .collect()
}

fn end_of_paragraph(prose: &str, position: usize) -> usize {
    let blank_line = BLANK_LINE.find_at(prose, position);
    blank_line.map_or(prose.len(), |found| found.start())
}
