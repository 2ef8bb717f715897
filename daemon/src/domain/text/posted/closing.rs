//! Keeps text from closing or reopening an issue.

use std::sync::LazyLock;

use regex::Regex;

use super::edit::{Edit, pattern};

/// GitHub's words for closing an issue. Gitea has the same, and three more for reopening one.
const KEYWORDS: [&str; 12] = [
    "close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved",
    "reopen", "reopens", "reopened",
];

/// A reference to an issue, with what parts it from the word before it.
///
/// On Gitea, `!12` and `/pulls/12` can name issue 12 too.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix)
        [*_~]* (?: \s* : [*_~]* [\s>]* | \s [\s>]* )
        (?<reference>
            [*_~<\[]* (?: [a-z0-9_.-]+ / [a-z0-9_.-]+ )? [\#!] [0-9]+
          | [*_~<\[]* gh- [0-9]
          | (?: \[ [^\[]*? \( \s* )?
            (?: [^\s:]* :// \S*? | [^\s:]* / [^\s/]+ / [^\s/]+ ) / (?: issues | pulls? ) / [0-9]
        )",
    )
});

/// What a forge takes for the wish to close an issue.
#[derive(Clone, Debug, Default)]
pub struct Closing {
    /// The keywords that the forge's server has, besides the usual ones.
    pub more_keywords: Vec<String>,
    /// The issue that the change is for. Text may close that one.
    pub own_issue: Option<u64>,
}

impl Closing {
    /// Returns the edits that turn "Fixes #1" into "Fixes issue #1", which closes nothing.
    pub(super) fn edits(&self, text: &str) -> Vec<Edit> {
        let mut edits = Vec::new();
        let mut from = 0;
        while let Some(found) = REFERENCE.captures_at(text, from) {
            let before = &text[..found.get_match().start()];
            let reference = found.name("reference").expect("the group is not optional");

            let is_own_issue = self.is_own_issue(reference.as_str());
            if self.ends_with_a_keyword(before) && !is_own_issue {
                edits.push(Edit::insert(reference.start(), "issue "));
            }
            // A link's text can hold another keyword and another reference.
            from = reference.start();
        }
        edits
    }

    fn is_own_issue(&self, reference: &str) -> bool {
        self.own_issue
            .is_some_and(|number| reference == format!("#{number}"))
    }

    fn ends_with_a_keyword(&self, text: &str) -> bool {
        let more = self.more_keywords.iter().map(String::as_str);
        KEYWORDS
            .into_iter()
            .chain(more)
            .any(|keyword| ends_with_word(text, keyword))
    }
}

fn ends_with_word(text: &str, word: &str) -> bool {
    let mut before = text.chars().rev();
    let is_the_same_letter = |one: char, other: char| one.to_uppercase().eq(other.to_uppercase());

    let has_the_letters = word
        .chars()
        .rev()
        .all(|letter| before.next().is_some_and(|c| is_the_same_letter(c, letter)));
    has_the_letters && !before.next().is_some_and(|c| c.is_ascii_alphanumeric())
}
