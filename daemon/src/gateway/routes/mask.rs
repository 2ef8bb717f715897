//! Blanks a secret out of a stream of bytes, whose length stays the same.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use memchr::memmem::Finder;
use url::form_urlencoded::byte_serialize;

/// Anything shorter would occur by chance in a download, which masking would corrupt.
const MIN_SECRET_BYTES: usize = 8;

/// Replaces one secret with asterisks in one reply.
pub struct Mask {
    /// One finder for each form in which the secret may come back.
    finders: Vec<Finder<'static>>,
    /// The end of what has come so far, which may be the start of a secret.
    tail: Vec<u8>,
}

impl Mask {
    /// Makes a mask for a secret and its usual encodings.
    ///
    /// Of `USER:PASSWORD`, the longer half is a secret by itself. The other half is often a word
    /// such as `x-access-token`.
    pub fn of(secret: &str) -> Self {
        let halves = secret.splitn(2, ':');
        let longer_half = halves.max_by_key(|half| half.len()).unwrap_or(secret);

        let forms: BTreeSet<String> = [secret, longer_half]
            .into_iter()
            .filter(|text| text.len() >= MIN_SECRET_BYTES)
            .flat_map(encodings)
            .collect();
        let finders = forms.iter().map(|form| Finder::new(form).into_owned());

        Self {
            finders: finders.collect(),
            tail: Vec::new(),
        }
    }

    /// Masks bytes that are complete in themselves, such as a header's value.
    pub fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = bytes.to_vec();

        for finder in &self.finders {
            for start in finder.find_iter(bytes) {
                let end = start + finder.needle().len();
                masked[start..end].fill(b'*');
            }
        }
        masked
    }

    /// Takes the next part of a stream, and returns what is safe to pass on. The last few bytes
    /// are held back for the next call, or for [`Mask::finish`].
    pub fn push(&mut self, bytes: &[u8]) -> Bytes {
        let mut masked = self.apply(&[&self.tail, bytes].concat());

        let lengths = self.finders.iter().map(|finder| finder.needle().len());
        let longest = lengths.max().unwrap_or(0);
        self.tail = masked.split_off(masked.len().saturating_sub(longest));

        masked.into()
    }

    /// Ends the stream, and returns the bytes that were held back.
    pub fn finish(self) -> Bytes {
        self.tail.into()
    }
}

/// Returns `text` as it is, in Base64, escaped for a URL, and with JSON's optional escape of `/`.
fn encodings(text: &str) -> [String; 4] {
    [
        text.into(),
        BASE64_STANDARD.encode(text),
        byte_serialize(text.as_bytes()).collect(),
        text.replace('/', "\\/"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        for size in 1..20 {
            let mut mask = Mask::of("hunter2hunter2:a");

            let mut shown = Vec::new();
            for chunk in b"\xffa hunter2hunter2 b".chunks(size) {
                shown.extend(mask.push(chunk));
            }
            shown.extend(mask.finish());

            assert_eq!(shown, b"\xffa ************** b");
        }
    }

    #[test]
    fn so_are_its_usual_encodings() {
        let mask = Mask::of("abc/def+ghi");

        for form in ["YWJjL2RlZitnaGk=", "abc%2Fdef%2Bghi", "abc\\/def+ghi"] {
            assert_eq!(mask.apply(form.as_bytes()), b"*".repeat(form.len()));
        }
    }
}
