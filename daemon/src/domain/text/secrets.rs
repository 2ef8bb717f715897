//! Finds secrets: those with a known shape, and those that Cordon holds, also encoded.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::AhoCorasick;
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use regex::bytes::Regex;

/// No secret, with what marks it as one, is longer. A text that is scanned in pieces needs this much overlap.
pub const LONGEST: usize = 8 << 10;
/// A shorter one is a placeholder, such as `EMPTY`, and would be found everywhere.
const SHORTEST_HELD: usize = 10;
/// Of an encoded secret, which may be wrapped over lines. One of its last two windows is then still whole.
const WINDOW: usize = 24;
const HELD: &str = "a secret that Cordon holds";

/// A name, a pattern whose group is the secret part, and the start of an example, which letters and digits complete.
const SHAPES: [(&str, &str, &str); 12] = [
    (
        "a GitHub token",
        r"gh[pousr]_([A-Za-z0-9][A-Za-z0-9_.\-]{29,2000})",
        "ghs_12_",
    ),
    (
        "a GitHub token",
        r"github_pat_([A-Za-z0-9_]{40,200})",
        "github_pat_",
    ),
    (
        "a GitLab token",
        r"glpat-([A-Za-z0-9_.\-]{20,200})",
        "glpat-",
    ),
    (
        "a model provider's key",
        r"sk-(?:ant|proj|svcacct|admin|or-v1)-([A-Za-z0-9_\-]{32,400})",
        "sk-ant-api03-",
    ),
    (
        "a model provider's key",
        r"\bsk-([A-Za-z0-9]{40,200})",
        "sk-",
    ),
    (
        "an AWS access key",
        r"\b(?:AKIA|ASIA)([A-Z2-7]{16})",
        "AKIA",
    ),
    ("a Google API key", r"\bAIza([A-Za-z0-9_\-]{35})", "AIza"),
    (
        "a Slack token",
        r"xox[abeprs]-([A-Za-z0-9\-]{20,200})",
        "xoxb-",
    ),
    (
        "a Stripe key",
        r"[rs]k_live_([A-Za-z0-9]{20,200})",
        "sk_live_",
    ),
    (
        "a registry's token",
        r"(?:npm_|hf_|dckr_pat_)([A-Za-z0-9]{30,200})",
        "npm_",
    ),
    (
        "a registry's token",
        r"pypi-AgE([A-Za-z0-9_\-]{50,600})",
        "pypi-AgE",
    ),
    // Its lines may have a diff's marks or a string's quotes and escapes around them.
    (
        "a private key",
        r#"PRIVATE KEY(?: BLOCK)?-----(?:[\s"'+,>-]|\\[rn]|[A-Za-z-]+: [^\n]*)+([A-Za-z0-9+/=]{40,}(?:(?:[\s"',>-]|\\[rn])+[A-Za-z0-9+/=]{16,})*)"#,
        "PRIVATE KEY-----\n",
    ),
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    SHAPES
        .iter()
        // In JSON or a URL, what comes before a word may be an escape that ends in a letter or a digit.
        .map(|(_, pattern, _)| pattern.replace(r"\b", r"(?:\b|\\[nrt]|\[[0-9;]*m|%[0-9A-F]{2})"))
        .map(|pattern| Regex::new(&format!("(?-u){pattern}")).expect("the tests use every shape"))
        .collect()
});

static COLOUR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\x1b\[[0-9;:]*[mK]").expect("the pattern is valid"));

pub struct Scanner {
    held: AhoCorasick,
}

pub struct Hit {
    pub what: &'static str,
    pub bytes: Range<usize>,
}

impl Scanner {
    pub fn new<'a>(held: impl IntoIterator<Item = &'a str>) -> Self {
        let parts = held.into_iter().flat_map(|secret| {
            let half = secret.splitn(2, ':').max_by_key(|half| half.len());
            secret
                .lines()
                .filter(|line| !line.starts_with("-----"))
                .chain(half.filter(|_| !secret.contains('\n')))
        });
        let forms = parts
            .filter(|part| part.len() >= SHORTEST_HELD)
            .flat_map(forms);
        Self {
            held: AhoCorasick::new(forms).expect("there are few patterns"),
        }
    }

    /// A secret that colour codes cut into pieces gives a hit for each.
    pub fn find(&self, text: &[u8]) -> Vec<Hit> {
        if !COLOUR.is_match(text) {
            return self.find_whole(text);
        }
        let (mut plain, mut places, mut from) = (Vec::new(), Vec::new(), 0);
        for code in COLOUR
            .find_iter(text)
            .map(|code| code.range())
            .chain(std::iter::once(text.len()..text.len()))
        {
            plain.extend(&text[from..code.start]);
            places.extend(from..code.start);
            from = code.end;
        }
        let pieces = |Hit { what, bytes }: Hit| {
            places[bytes]
                .chunk_by(|one, next| one + 1 == *next)
                .map(move |piece| Hit {
                    what,
                    bytes: piece[0]..piece[0] + piece.len(),
                })
        };
        self.find_whole(&plain)
            .into_iter()
            .flat_map(pieces)
            .collect()
    }

    fn find_whole(&self, text: &[u8]) -> Vec<Hit> {
        let mut hits: Vec<_> = self
            .held
            .find_overlapping_iter(text)
            .map(|found| Hit {
                what: HELD,
                bytes: found.range(),
            })
            .collect();
        for ((what, ..), pattern) in SHAPES.iter().zip(&*PATTERNS) {
            let secrets = pattern.captures_iter(text).filter_map(|found| found.get(1));
            hits.extend(
                secrets
                    .filter(|secret| !is_a_placeholder(secret.as_bytes()))
                    .map(|secret| Hit {
                        what,
                        bytes: secret.range(),
                    }),
            );
        }
        hits
    }

    /// Overwrites the letters and digits of each secret that `wanted` picks. Lines, and the length, stay as they are.
    pub fn mask_where(&self, text: &mut [u8], wanted: impl Fn(&[u8], usize) -> bool) {
        for hit in self.find(text) {
            if wanted(text, hit.bytes.start) {
                for at in hit
                    .bytes
                    .filter(|at| *at == 0 || text[at - 1] != b'\\')
                    .collect::<Vec<_>>()
                {
                    if text[at].is_ascii_alphanumeric() {
                        text[at] = b'*';
                    }
                }
            }
        }
    }

    /// Returns what it found first.
    pub fn mask(&self, text: &mut String) -> Option<&'static str> {
        let what = self.find(text.as_bytes()).first()?.what;
        let mut bytes = std::mem::take(text).into_bytes();
        self.mask_where(&mut bytes, |_, _| true);
        *text = String::from_utf8_lossy(&bytes).into();
        Some(what)
    }
}

/// Manuals are full of `ghp_xxxx…` and `AKIA…EXAMPLE`.
fn is_a_placeholder(secret: &[u8]) -> bool {
    secret.ends_with(b"EXAMPLE")
        || secret
            .iter()
            .collect::<std::collections::HashSet<_>>()
            .len()
            < 6
}

fn forms(secret: &str) -> Vec<String> {
    // Base64 spells a secret in three ways, by where it starts. What depends on its neighbours is left off.
    let base64 = [0, 1, 2].map(|before| {
        let encoded =
            BASE64_STANDARD_NO_PAD.encode([&[0; 2][..before], secret.as_bytes()].concat());
        encoded[(before * 8).div_ceil(6)..(before + secret.len()) * 8 / 6].to_owned()
    });
    let for_urls = base64
        .clone()
        .map(|form| form.replace('+', "-").replace('/', "_"));
    let mut encoded = [
        &base64[..],
        &for_urls,
        &[hex::encode(secret), hex::encode_upper(secret)],
    ]
    .concat();
    let windows = |form: &String| {
        [1, 2].map(|back| {
            form.len()
                .checked_sub(back * WINDOW)
                .map(|at| form[at..at + WINDOW].to_owned())
        })
    };
    encoded.extend(
        encoded
            .iter()
            .flat_map(windows)
            .flatten()
            .collect::<Vec<_>>(),
    );
    encoded.extend([
        secret.into(),
        secret.chars().rev().collect(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
    ]);
    encoded
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    const RANDOM: &str = "Q7ZK2MXW4BJT6HRN3VPD5LCF7GSY2AEU4WKM6TZB3XJH5NRV7DPL2";

    #[test]
    fn each_shape_finds_its_example_and_masks_it() {
        for (what, _, start) in SHAPES {
            let mut text = format!("é = \"{start}{RANDOM}\"");
            let length = text.len();
            assert_eq!(Scanner::new([]).mask(&mut text), Some(what), "{text}");
            assert!(
                text.len() == length
                    && !text.contains(&RANDOM[4..16])
                    && Scanner::new([]).find(text.as_bytes()).is_empty(),
                "{text}"
            );
        }
    }

    #[test]
    fn escapes_and_colour_codes_hide_no_secret() {
        for before in [
            "a\\nAKIA",
            "%3DAKIA",
            "\x1b[32mAKIA",
            "\\u001b[32mAKIA",
            "\x1b[01;31m\x1b[Kghp_\x1b[m\x1b[K",
            "nsk-ant-",
        ] {
            let mut text = format!("{before}{RANDOM}");
            Scanner::new([]).mask(&mut text);
            assert!(text.starts_with(&format!("{before}****")), "{text:?}");
        }
    }

    #[test]
    fn placeholders_and_ordinary_text_are_left_alone() {
        let placeholder = format!("ghp_{}", "x".repeat(36));
        for text in [
            &placeholder,
            "AKIAIOSFODNN7EXAMPLE",
            "task-force-with-a-very-long-name-of-many-parts",
            "starts_with(\"-----BEGIN PRIVATE KEY-----\")",
            "EMPTY",
        ] {
            assert!(
                Scanner::new(["EMPTY"]).find(text.as_bytes()).is_empty(),
                "{text}"
            );
        }
    }

    #[test]
    fn a_key_is_masked_to_its_last_line_in_a_diff_or_a_string() {
        for gap in ["\n+", "\\n", "\r\n    "] {
            let mut text =
                format!("-----BEGIN RSA PRIVATE KEY-----{gap}{RANDOM}{gap}{RANDOM}{gap}-----END");
            Scanner::new([]).mask(&mut text);
            assert_eq!(
                text,
                format!(
                    "-----BEGIN RSA PRIVATE KEY-----{gap}{0}{gap}{0}{gap}-----END",
                    "*".repeat(RANDOM.len())
                )
            );
        }
    }

    #[test]
    fn a_held_secret_is_found_in_its_encodings() {
        let secret = format!("a/b+{RANDOM}");
        let mut forms = vec![
            hex::encode(&secret),
            secret.replace('/', "%2F").replace('+', "%2B"),
            secret.chars().rev().collect(),
        ];
        for before in 0..40 {
            let mut encoded = BASE64_STANDARD.encode(format!("{}{secret}\n", "u".repeat(before)));
            encoded.insert(76, '\n');
            forms.push(encoded);
        }
        for form in forms {
            assert!(
                Scanner::new([&*secret])
                    .find(form.as_bytes())
                    .iter()
                    .any(|hit| hit.what == HELD),
                "{form}"
            );
        }
    }
}
