//! Removes the characters that a reader cannot see.

use std::sync::LazyLock;

use regex::Regex;

/// Returns `text` without control characters, and without the invisible characters that reorder or
/// hide text. Line feeds and tabs stay.
pub fn printable(text: &str) -> String {
    static UNPRINTABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}&&[^\n\t]]").expect("the pattern is valid")
    });
    UNPRINTABLE.replace_all(text, "").into_owned()
}
