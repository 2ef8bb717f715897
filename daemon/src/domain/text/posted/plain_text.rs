//! The rule for a title and for a commit message, which are not Markdown.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    closing::Closing,
    edit::{Edit, apply, pattern},
    mentions::{self, HARMLESS_AT},
};

/// A trailer that speaks for a person, such as `Signed-off-by:`, or that turns checks off.
static TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?im)^([ \t]*)((signed-off|co-authored|co-developed|reviewed|approved|acked|tested)-by",
        r"|on-behalf-of|skip-checks)([ \t]*:)",
    ))
});

static SKIP_CI: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\[((skip|no)[ -](ci|actions)|(ci|actions)[ -]skip)\]"));

/// Returns a title or a commit message with nothing in it that acts.
pub(super) fn defuse(text: &str, closing: &Closing) -> String {
    let is_harmless = |at: usize| {
        is_between_backticks(text, at)
            || mentions::is_in_an_address(text, at)
            || mentions::is_in_a_path(text, at)
    };
    let edits = mentions::find(text)
        .filter(|&at| !is_harmless(at))
        .map(|at| Edit::replace(at..at + 1, HARMLESS_AT))
        .collect();
    let text = apply(text, edits).replace("<!-- cordon:", "<! -- cordon:");
    defuse_for_a_merge(&text, closing)
}

/// Breaks up what acts once `text` is a commit message: keywords, trailers and CI switches.
pub(super) fn defuse_for_a_merge(text: &str, closing: &Closing) -> String {
    let text = TRAILER.replace_all(text, |found: &regex::Captures<'_>| {
        let (start, last_word) = found[2].rsplit_once('-').unwrap_or_default();
        format!("{}{start} {last_word}{}", &found[1], &found[4])
    });
    let text = SKIP_CI.replace_all(&text, "(${1})");
    apply(&text, closing.edits(&text))
}

/// Returns true if `position` is in a piece of code, such as `` `@Override` ``.
fn is_between_backticks(text: &str, position: usize) -> bool {
    let before = text[..position].rsplit('\n').next().unwrap_or_default();
    let after = text[position..].lines().next().unwrap_or_default();
    before.matches('`').count() % 2 == 1 && after.contains('`')
}
