//! The rule for Markdown. It edits the source in place, and leaves all code as it is.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    closing::Closing,
    doubts,
    edit::{Edit, apply, is_escaped, pattern, word_before},
    markup,
    mentions::{self, HARMLESS_AT},
    outline::Outline,
    reading::Reading,
};

/// An edit can change how the rest is parsed, so the text is parsed again until no edit is left.
/// Ordinary text needs at most four rounds.
const MAX_ROUNDS: usize = 24;

/// Gitea shows `[[chart.png]]` as an image.
static WIKI_IMAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\[\[.*?\.(jpe?g|png|tiff?|webp|gif|bmp|ico|svg|avif).*?\]\]"));

/// A link to an issue, in a form for which Gitea looks for the keyword in the source.
static LINK_TO_AN_ISSUE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\][(:]\s*\S*/(issues|pulls)/[0-9]"));

/// Returns `markdown` with nothing in it that acts.
pub(super) fn defuse(markdown: &str, closing: &Closing) -> String {
    let mut text = markdown.to_owned();
    for _ in 0..MAX_ROUNDS {
        let edits = next_edits(&Outline::of(&text), closing);
        if edits.is_empty() {
            return text;
        }
        text = apply(&text, edits);
    }

    // Only a text that was made for the purpose gets here. It is shown as one block of code.
    let lines: Vec<_> = markdown.lines().map(|line| format!(" {line}")).collect();
    let code = lines.join("\n").replace("~~~", "~~ ~");
    format!("~~~\n{code}\n~~~")
}

/// Settles what is code first, so that no word is changed that turns out to be code.
fn next_edits(outline: &Outline<'_>, closing: &Closing) -> Vec<Edit> {
    let mut edits = doubts::edits(outline);
    if edits.is_empty() {
        edits = markup::edits(outline);
    }
    if edits.is_empty() {
        edits = words(outline, closing);
    }
    edits
}

/// Returns the edits for the mentions, the closing keywords and the images in the prose.
fn words(outline: &Outline<'_>, closing: &Closing) -> Vec<Edit> {
    let reading = Reading::of(&outline.prose);
    let text = &reading.text;

    let mut edits = closing.edits(text);
    let wiki_images = WIKI_IMAGE.find_iter(text);
    edits.extend(wiki_images.map(|image| Edit::insert(image.start() + 1, " ")));
    let mut edits: Vec<_> = edits
        .into_iter()
        .map(|edit| reading.in_source(edit))
        .collect();

    let mentions = mentions::find(text)
        .map(|at| reading.in_source(Edit::replace(at..at + 1, HARMLESS_AT)))
        .filter(|edit| !is_in_a_linked_address(outline, edit.bytes.start));
    edits.extend(mentions);

    // For a link, Gitea reads the word before the first place that has the address, even in code.
    if LINK_TO_AN_ISSUE.is_match(&outline.prose) {
        let source = outline.source;
        let mut anywhere = closing.edits(source);
        anywhere.retain(|edit| !source[edit.bytes.start..].starts_with(['#', '!']));
        edits.extend(anywhere);
    }
    edits
}

/// Returns true if `position` is in an address that becomes a link. GitHub links no bare address
/// while a bracket is open.
fn is_in_a_linked_address(outline: &Outline<'_>, position: usize) -> bool {
    let prose = &outline.prose;
    let is_in_a_destination = word_before(prose, position).contains("](")
        && outline.links.iter().any(|link| link.contains(&position));
    if is_in_a_destination && mentions::is_in_a_path(prose, position) {
        return true;
    }
    if !mentions::is_in_an_address(prose, position) {
        return false;
    }

    let mut open_brackets = 0_usize;
    for (at, bracket) in prose[..position].match_indices(['[', ']']) {
        if bracket == "[" {
            open_brackets += 1;
        } else if !is_escaped(prose, at) {
            open_brackets = open_brackets.saturating_sub(1);
        }
    }
    open_brackets == 0
}
