//! Searches text for secrets, and masks them.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::AhoCorasick;
use regex::bytes::Regex;

use super::{held, shapes};

/// The length of the longest secret, with the text that marks it as one.
///
/// A text that is scanned in pieces needs this much overlap between the pieces.
pub const LONGEST: usize = 8 << 10;
/// The kind of every secret that the scanner was given.
pub(super) const HELD: &str = "a secret that Cordon holds";

static COLOUR_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\x1b\[[0-9;:]*[mK]").expect("the pattern is valid"));

/// Finds the secrets that it was given, and any secret of a known shape.
pub struct Scanner {
    held: AhoCorasick,
}

/// A secret, or a piece of one, in a text.
pub struct Hit {
    /// The kind of secret, such as "a GitHub token".
    pub what: &'static str,
    /// Where the secret is in the text.
    pub bytes: Range<usize>,
}

impl Scanner {
    /// Returns a scanner that also finds the secrets that Cordon holds, plain or encoded.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let spellings = secrets.into_iter().flat_map(held::spellings);
        Self {
            held: AhoCorasick::new(spellings).expect("there are few patterns"),
        }
    }

    /// Returns the secrets in `text`. A secret that colour codes cut up gives a hit for each piece.
    pub fn find(&self, text: &[u8]) -> Vec<Hit> {
        if !COLOUR_CODE.is_match(text) {
            return self.find_in_plain(text);
        }

        let positions = positions_outside_colour_codes(text);
        let plain: Vec<_> = positions.iter().map(|&position| text[position]).collect();

        let mut hits = Vec::new();
        for Hit { what, bytes } in self.find_in_plain(&plain) {
            for piece in positions[bytes].chunk_by(|one, next| one + 1 == *next) {
                let bytes = piece[0]..piece[0] + piece.len();
                hits.push(Hit { what, bytes });
            }
        }
        hits
    }

    /// Masks every secret in `text`. Returns the kind of the first hit, if there was one.
    pub fn mask(&self, text: &mut String) -> Option<&'static str> {
        let what = self.find(text.as_bytes()).first()?.what;

        let mut bytes = std::mem::take(text).into_bytes();
        self.mask_where(&mut bytes, |_, _| true);
        *text = String::from_utf8_lossy(&bytes).into();
        Some(what)
    }

    /// Overwrites the letters and digits of each secret that `wanted` picks.
    ///
    /// `wanted` gets the text, and the position at which the secret starts. The lines and the
    /// length of the text stay as they are.
    pub fn mask_where(&self, text: &mut [u8], wanted: impl Fn(&[u8], usize) -> bool) {
        for hit in self.find(text) {
            if wanted(text, hit.bytes.start) {
                overwrite(text, hit.bytes);
            }
        }
    }

    fn find_in_plain(&self, text: &[u8]) -> Vec<Hit> {
        let held = self.held.find_overlapping_iter(text).map(|found| Hit {
            what: HELD,
            bytes: found.range(),
        });
        let shaped = shapes::find(text).map(|(what, bytes)| Hit { what, bytes });
        held.chain(shaped).collect()
    }
}

fn positions_outside_colour_codes(text: &[u8]) -> Vec<usize> {
    let mut positions = Vec::new();
    let mut start = 0;
    for code in COLOUR_CODE.find_iter(text) {
        positions.extend(start..code.start());
        start = code.end();
    }
    positions.extend(start..text.len());
    positions
}

/// The letter of an escape such as `\n` stays, so that a quoted string remains valid.
fn overwrite(text: &mut [u8], secret: Range<usize>) {
    for position in secret {
        let is_escaped = position > 0 && text[position - 1] == b'\\';
        if !is_escaped && text[position].is_ascii_alphanumeric() {
            text[position] = b'*';
        }
    }
}
