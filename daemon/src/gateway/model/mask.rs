//! Removes a provider's secrets from what the provider sends back.

use bytes::Bytes;
use secrecy::{ExposeSecret, SecretString};

use crate::domain::text::shorten::shorten;

/// A shorter key is a placeholder, such as `EMPTY`, and masking it would corrupt what the model
/// writes.
const MIN_SECRET_BYTES: usize = 12;
const MAX_LINE_BYTES: usize = 500;

/// Returns `bytes` with `[secret]` in place of each secret. Bytes that hold no secret are returned
/// as they are, even if they are not UTF-8.
pub fn mask(secrets: &[SecretString], bytes: &[u8]) -> Bytes {
    let mut text = String::from_utf8_lossy(bytes);
    let mut found_secret = false;

    for secret in secrets {
        let secret = secret.expose_secret();
        if secret.len() >= MIN_SECRET_BYTES && text.contains(secret) {
            text = text.replace(secret, "[secret]").into();
            found_secret = true;
        }
    }

    if found_secret {
        text.into_owned().into()
    } else {
        Bytes::copy_from_slice(bytes)
    }
}

/// Returns `text` as one short line with no secret in it.
pub fn masked_line(secrets: &[SecretString], text: &str) -> String {
    let masked = mask(secrets, text.as_bytes());
    let text = String::from_utf8_lossy(&masked);
    let one_line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    shorten(&one_line, MAX_LINE_BYTES)
}
