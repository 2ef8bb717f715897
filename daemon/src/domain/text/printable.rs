//! Removes the characters that a reader cannot see, unless a language is spelled with them.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The joiners, the marks of direction, the hints for line breaks, and the signs that go with
/// numbers in Arabic, Syriac and Kaithi. Mongolian and hieroglyphs have controls of their own.
const SPELLING: &str = concat!(
    r"\u{ad}\u{200b}-\u{200f}\u{2060}\u{61c}\u{600}-\u{605}\u{6dd}\u{70f}\u{890}\u{891}\u{8e2}",
    r"\u{110bd}\u{110cd}\u{180e}\u{13430}-\u{1343f}",
);
/// The flags of England, Scotland and Wales, which are spelled with tag characters.
const FLAGS: &str = concat!(
    r"\u{1f3f4}\u{e0067}\u{e0062}",
    r"(?:\u{e0065}\u{e006e}\u{e0067}|\u{e0073}\u{e0063}\u{e0074}|\u{e0077}\u{e006c}\u{e0073})",
    r"\u{e007f}",
);
const INVISIBLE: &str = r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}&&[^\n\t]]";
/// No spelling needs more invisible characters in a row. A longer run could carry a message.
const LONGEST_RUN: usize = 2;

/// Returns `text` without control characters, and without the invisible characters that reorder or
/// hide text. Line feeds and tabs stay, and so do the joiners in Persian, Hindi or an emoji.
pub fn printable(text: &str) -> String {
    static RUN: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("({FLAGS})|{INVISIBLE}+")));

    let clean_line = |line: &str| {
        let is_ascii = visible_only(line).is_ascii();
        let keep = |found: &Captures<'_>| match found.get(1) {
            Some(flag) => flag.as_str().to_owned(),
            None => spelling_in(&found[0], is_ascii),
        };
        RUN.replace_all(line, keep).into_owned()
    };
    text.split_inclusive('\n').map(clean_line).collect()
}

/// Returns `text` with no invisible character at all, which is how a reader would copy it out.
pub fn visible_only(text: &str) -> String {
    static ANY: LazyLock<Regex> = LazyLock::new(|| pattern(INVISIBLE));
    ANY.replace_all(text, "").into_owned()
}

/// Returns a pattern for the characters that [`printable`] removes wherever they stand.
pub fn never_posted() -> &'static Regex {
    static NEVER: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!("[{INVISIBLE}--[{SPELLING}]]")));
    &NEVER
}

/// Returns the characters of an invisible `run` that belong to the spelling of its line.
fn spelling_in(run: &str, line_is_ascii: bool) -> String {
    // German uses the soft hyphen and the non-joiner between plain letters.
    let is_needed = |c: &char| !line_is_ascii || ['\u{ad}', '\u{200c}'].contains(c);
    let spelling = never_posted().replace_all(run, "");
    spelling
        .chars()
        .filter(is_needed)
        .take(LONGEST_RUN)
        .collect()
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns in this file are valid")
}
