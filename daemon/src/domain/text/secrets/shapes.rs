//! The shapes by which well-known kinds of secret are recognised.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use regex::bytes::Regex;

/// Stands for `\b` in a shape. In JSON or a URL, a word may follow an escape such as `%3D`.
const WORD_START: &str = r"(?:\b|\\[nrt]|\[[0-9;]*m|%[0-9A-F]{2})";
/// A match with fewer different characters is a placeholder.
const LEAST_VARIETY: usize = 6;

/// One way to recognise a secret.
pub(super) struct Shape {
    /// The kind of secret, as a message names it.
    pub what: &'static str,
    /// A regular expression, whose group is the secret part.
    pattern: &'static str,
    /// The start of an example. The tests complete it with letters and digits.
    #[cfg_attr(not(test), expect(dead_code))]
    pub example: &'static str,
}

/// Every shape that Cordon knows.
pub(super) const SHAPES: [Shape; 12] = [
    Shape {
        what: "a GitHub token",
        pattern: r"gh[pousr]_([A-Za-z0-9][A-Za-z0-9_.\-]{29,2000})",
        example: "ghs_12_",
    },
    Shape {
        what: "a GitHub token",
        pattern: r"github_pat_([A-Za-z0-9_]{40,200})",
        example: "github_pat_",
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
        pattern: r"\bsk-([A-Za-z0-9]{40,200})",
        example: "sk-",
    },
    Shape {
        what: "an AWS access key",
        pattern: r"\b(?:AKIA|ASIA)([A-Z2-7]{16})",
        example: "AKIA",
    },
    Shape {
        what: "a Google API key",
        pattern: r"\bAIza([A-Za-z0-9_\-]{35})",
        example: "AIza",
    },
    Shape {
        what: "a Slack token",
        pattern: r"xox[abeprs]-([A-Za-z0-9\-]{20,200})",
        example: "xoxb-",
    },
    Shape {
        what: "a Stripe key",
        pattern: r"[rs]k_live_([A-Za-z0-9]{20,200})",
        example: "sk_live_",
    },
    Shape {
        what: "a registry's token",
        pattern: r"(?:npm_|hf_|dckr_pat_)([A-Za-z0-9]{30,200})",
        example: "npm_",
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
    let pattern = shape.pattern.replace(r"\b", WORD_START);
    Regex::new(&format!("(?-u){pattern}")).expect("the tests use every shape")
}

/// Manuals are full of `ghp_xxxx…` and `AKIA…EXAMPLE`.
fn is_a_placeholder(secret: &[u8]) -> bool {
    let characters: HashSet<_> = secret.iter().collect();
    secret.ends_with(b"EXAMPLE") || characters.len() < LEAST_VARIETY
}
