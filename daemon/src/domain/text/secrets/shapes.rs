//! The shapes by which well-known kinds of secret are recognised.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use regex::bytes::Regex;

/// What must come before a token: the start of a word. In JSON, a URL or a coloured log, a word may
/// also follow an escape, such as `%3D`.
const WORD_START: &str = r"(?:\b|\\[nrt]|\[[0-9;]*m|%[0-9A-F]{2})";
/// A match with fewer different characters is a placeholder.
const LEAST_VARIETY: usize = 6;

/// One way to recognise a secret.
pub(super) struct Shape {
    /// The kind of secret, as a message names it.
    pub what: &'static str,
    /// A regular expression, whose group is the secret part. It matches only at a word's start.
    pattern: &'static str,
    /// The start of an example. The tests complete it with letters and digits.
    #[cfg_attr(not(test), expect(dead_code))]
    pub example: &'static str,
}

/// Every shape that Cordon knows. A token may be longer than its issuer makes it today.
pub(super) const SHAPES: [Shape; 15] = [
    Shape {
        what: "a GitHub token",
        pattern: r"gh[pousr]_([A-Za-z0-9]{36,255})",
        example: "ghp_",
    },
    // An App's token may also be its id, and then a JWT.
    Shape {
        what: "a GitHub token",
        pattern: r"ghs_([0-9]+_[A-Za-z0-9_.\-]{29,2000})",
        example: "ghs_12_",
    },
    Shape {
        what: "a GitHub token",
        pattern: r"github_pat_([A-Za-z0-9]{22}_[A-Za-z0-9]{59,200})",
        example: "github_pat_11AAAAAAAAAAAAAAAAAAAA_AAAAAA",
    },
    Shape {
        what: "a GitLab token",
        pattern: r"glpat-([A-Za-z0-9_.\-]{20,200})",
        example: "glpat-",
    },
    Shape {
        what: "a model provider's key",
        pattern: r"sk-(?:ant|proj|svcacct|admin|or-v1)-([A-Za-z0-9_\-]{32,400})",
        example: "sk-ant-api03-",
    },
    Shape {
        what: "a model provider's key",
        pattern: r"sk-([A-Za-z0-9]{40,200})",
        example: "sk-",
    },
    Shape {
        what: "an AWS access key",
        pattern: r"(?:AKIA|ASIA)([A-Z2-7]{16})",
        example: "AKIA",
    },
    Shape {
        what: "a Google API key",
        pattern: r"AIza([A-Za-z0-9_\-]{35})",
        example: "AIza",
    },
    Shape {
        what: "a Slack token",
        pattern: r"xox[abeprs]-([0-9][A-Za-z0-9\-]{19,200})",
        example: "xoxb-12-",
    },
    Shape {
        what: "a Stripe key",
        pattern: r"[rs]k_live_([A-Za-z0-9]{24,200})",
        example: "sk_live_",
    },
    Shape {
        what: "a registry's token",
        pattern: r"npm_([A-Za-z0-9]{36,200})",
        example: "npm_",
    },
    Shape {
        what: "a registry's token",
        pattern: r"hf_([A-Za-z0-9]{34,200})",
        example: "hf_",
    },
    Shape {
        what: "a registry's token",
        pattern: r"dckr_pat_([A-Za-z0-9_\-]{27,200})",
        example: "dckr_pat_",
    },
    Shape {
        what: "a registry's token",
        pattern: r"pypi-AgE([A-Za-z0-9_\-]{50,600})",
        example: "pypi-AgE",
    },
    Shape {
        what: "a private key",
        pattern: concat!(
            r"PRIVATE KEY(?: BLOCK)?-----",
            // The lines may have a diff's marks, or a string's quotes and escapes, around them.
            r#"(?:[\s"'+,>-]|\\[rn]|[A-Za-z-]+: [^\n]*)+"#,
            r#"([A-Za-z0-9+/=]{40,}(?:(?:[\s"',>-]|\\[rn])+[A-Za-z0-9+/=]{16,})*)"#,
        ),
        example: "PRIVATE KEY-----\n",
    },
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| SHAPES.iter().map(compile).collect());

/// Returns the kind and the position of each secret in `text` that has a known shape.
pub(super) fn find(text: &[u8]) -> impl Iterator<Item = (&'static str, Range<usize>)> {
    SHAPES.iter().zip(&*PATTERNS).flat_map(|(shape, pattern)| {
        pattern
            .captures_iter(text)
            .filter_map(|found| found.get(1))
            .filter(|secret| !is_a_placeholder(secret.as_bytes()))
            .map(|secret| (shape.what, secret.range()))
    })
}

fn compile(shape: &Shape) -> Regex {
    Regex::new(&format!("(?-u){WORD_START}{}", shape.pattern)).expect("the tests use every shape")
}

/// Manuals are full of `ghp_xxxx…`, `AKIA…EXAMPLE` and `glpat-your-own-token-goes-here`.
fn is_a_placeholder(secret: &[u8]) -> bool {
    let characters: HashSet<_> = secret.iter().collect();
    secret.ends_with(b"EXAMPLE") || characters.len() < LEAST_VARIETY || is_made_of_words(secret)
}

/// Returns true for three or more words with `-`, `_` or `.` between them.
///
/// A word is all in lower case, all in upper case, or a small number. Random text is none of these.
fn is_made_of_words(secret: &[u8]) -> bool {
    const LONGEST_NUMBER: usize = 4;

    let is_a_word = |word: &&[u8]| {
        let is_a_small_number = word.len() <= LONGEST_NUMBER && word.iter().all(u8::is_ascii_digit);
        is_a_small_number
            || word.iter().all(u8::is_ascii_lowercase)
            || word.iter().all(u8::is_ascii_uppercase)
    };
    let words: Vec<_> = secret.split(|byte| b"-_.".contains(byte)).collect();
    words.len() >= 3 && words.iter().all(is_a_word)
}
