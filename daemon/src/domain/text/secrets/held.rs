//! The spellings in which a secret that Cordon holds could appear in a text.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};

/// A shorter secret is a placeholder, such as `EMPTY`, and would be found everywhere.
const SHORTEST: usize = 10;
/// An encoded secret may be wrapped over lines. One of its last two windows is then still whole.
const WINDOW: usize = 24;

/// Returns every string whose presence gives away `secret`, or a telling part of it.
pub(super) fn spellings(secret: &str) -> Vec<String> {
    telling_parts(secret)
        .into_iter()
        .filter(|part| part.len() >= SHORTEST)
        .flat_map(spellings_of_part)
        .collect()
}

/// Returns each line of a key, apart from its armour, and the longer half of a `user:password`.
fn telling_parts(secret: &str) -> Vec<&str> {
    let mut parts: Vec<_> = secret
        .lines()
        .filter(|line| !line.starts_with("-----"))
        .collect();
    if !secret.contains('\n') {
        parts.extend(secret.splitn(2, ':').max_by_key(|half| half.len()));
    }
    parts
}

fn spellings_of_part(part: &str) -> Vec<String> {
    let base64 = [0, 1, 2].map(|offset| base64_at(offset, part));
    let base64_for_urls = base64
        .iter()
        .map(|encoded| encoded.replace('+', "-").replace('/', "_"));

    let mut spellings = base64.to_vec();
    spellings.extend(base64_for_urls);
    spellings.push(hex::encode(part));
    spellings.push(hex::encode_upper(part));

    let windows: Vec<_> = spellings
        .iter()
        .flat_map(|encoded| last_windows(encoded))
        .collect();
    spellings.extend(windows);

    spellings.push(part.into());
    spellings.push(part.chars().rev().collect());
    spellings.push(url::form_urlencoded::byte_serialize(part.as_bytes()).collect());
    spellings
}

/// Returns how Base64 spells `secret` when the secret starts `offset` bytes into a group of three.
///
/// The digits that also depend on the secret's neighbours are left off.
fn base64_at(offset: usize, secret: &str) -> String {
    let mut bytes = vec![0; offset];
    bytes.extend(secret.as_bytes());
    let encoded = BASE64_STANDARD_NO_PAD.encode(&bytes);

    let start = (offset * 8).div_ceil(6);
    let end = bytes.len() * 8 / 6;
    encoded[start..end].to_owned()
}

fn last_windows(encoded: &str) -> impl Iterator<Item = String> {
    [1, 2].into_iter().filter_map(|windows_back| {
        let start = encoded.len().checked_sub(windows_back * WINDOW)?;
        Some(encoded[start..start + WINDOW].to_owned())
    })
}
