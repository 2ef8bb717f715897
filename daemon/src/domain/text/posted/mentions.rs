//! Tells a mention from the other uses of `@`, such as an e-mail address or a package's version.

use std::sync::LazyLock;

use regex::Regex;

use super::edit::{pattern, word_before};

/// What takes the place of a mention's `@`. It looks much the same, and notifies nobody.
pub(super) const HARMLESS_AT: &str = "＠";

/// An address that ends here. A forge links it, and takes what follows for the start of a word.
static ENDS_AN_ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)((://|@)[^/]*\.|www\.)[^/]*$"));

static INSIDE_A_PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(^[<*_~\x22']*|\()https?://[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]+)?",
        r"(/([A-Za-z0-9_./~%+?=&#@-]|\([A-Za-z0-9.-]*\))*)?[/=]$",
    ))
});

/// What follows the `@` in the path of a scoped package, as in `packages/@acme/ui`.
static SCOPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z0-9-]+/"));

static DOMAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z0-9-]+\.[A-Za-z]"));

/// Returns the position of each `@` in `text` that starts a mention.
pub(super) fn find(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices('@')
        .map(|(position, _)| position)
        .filter(|&position| starts_a_mention(text, position))
}

/// Returns true if the `@` at `position` is in a web address's path, as in `npmjs.com/@types`.
pub(super) fn is_in_an_address(text: &str, position: usize) -> bool {
    INSIDE_A_PATH.is_match(word_before(text, position))
}

/// Returns true if the `@` at `position` starts the name of a directory inside a path.
pub(super) fn is_in_a_path(text: &str, position: usize) -> bool {
    text[..position].ends_with('/') && SCOPE.is_match(&text[position + 1..])
}

fn starts_a_mention(text: &str, position: usize) -> bool {
    let after = &text[position + 1..];
    // That is npm's scope for type definitions, and no team that Cordon's account could notify.
    let is_a_package = after.starts_with("types/");
    if is_a_package || !after.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return false;
    }

    match text[..position].chars().next_back() {
        Some(c) if c.is_ascii_alphanumeric() => {
            ENDS_AN_ADDRESS.is_match(word_before(text, position))
        }
        // GitHub knows only ASCII letters, but it leaves `josé@example.org` alone.
        Some(c) if c.is_alphanumeric() => {
            !DOMAIN.is_match(after) || ENDS_AN_ADDRESS.is_match(word_before(text, position))
        }
        _ => true,
    }
}
