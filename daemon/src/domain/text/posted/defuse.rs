//! Breaks up the words that a forge would act on.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^A-Za-z0-9])@([A-Za-z0-9])"));

/// A trailer of a commit message, such as `Signed-off-by:` or `skip-checks:`.
static TRAILER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?im)^(\s*[a-z-]+)-(by|checks)(\s*:)"));

static SKIP_CI: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\[((skip|no)[ -](ci|actions)|(ci|actions)[ -]skip)\]"));

/// GitHub's words for closing an issue. Gitea has the same, and more words for reopening one.
static KEYWORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)close[sd]?|fix(e[sd])?|resolve[sd]?|reopen(s|ed)?"));

/// What makes a keyword before it act. On Gitea, `!12` and `/pulls/12` can also name issue 12.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^((</?code>|[^a-z0-9])+\S*?)?(#|!|gh-|/issues/|/pulls?/)[0-9]"));

/// Returns `text` with its mentions, markers, trailers, CI switches and closing keywords broken up.
///
/// Code is defused too, since a squash merge turns a pull request's text into a commit message.
pub(super) fn defuse(text: &str) -> String {
    let text = MENTION.replace_all(text, "${1}＠${2}");
    let text = text.replace("<!--", "<! --");
    let text = TRAILER.replace_all(&text, "${1} ${2}${3}");
    // In Markdown the bracket has a backslash before it, which is harmless before a parenthesis.
    let text = SKIP_CI.replace_all(&text, "(${1})");
    defuse_keywords(&text)
}

/// Turns "Fixes #1" into "Fixes issue #1", which reads the same and closes nothing.
fn defuse_keywords(text: &str) -> String {
    let replace = |found: &Captures<'_>| {
        let keyword = found.get_match();
        let before = &text[..keyword.start()];
        let after = &text[keyword.end()..];

        let starts_a_word = !before.ends_with(|c: char| c.is_ascii_alphabetic());
        if starts_a_word && REFERENCE.is_match(after) {
            format!("{} issue", keyword.as_str())
        } else {
            keyword.as_str().to_owned()
        }
    };
    KEYWORD.replace_all(text, replace).into_owned()
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns in this file are valid")
}
