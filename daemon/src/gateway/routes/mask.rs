//! Blanks a secret out of a stream of bytes, whose length stays the same.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use memchr::memmem::Finder;
use url::form_urlencoded::byte_serialize;

/// Anything shorter would occur by chance in a download, which masking would corrupt.
const SHORTEST: usize = 8;

pub struct Mask {
    secrets: Vec<Finder<'static>>,
    /// The end of what came, which may be the start of a secret.
    held: Vec<u8>,
}

impl Mask {
    /// Of `USER:PASSWORD`, the longer half is a secret by itself. The other is often a word such as `x-access-token`.
    pub fn of(secret: &str) -> Self {
        let half = secret
            .splitn(2, ':')
            .max_by_key(|half| half.len())
            .unwrap_or(secret);
        let forms = |text: &str| {
            [
                text.into(),
                BASE64_STANDARD.encode(text),
                byte_serialize(text.as_bytes()).collect(),
                text.replace('/', "\\/"),
            ]
        };
        let forms: BTreeSet<String> = [secret, half]
            .into_iter()
            .filter(|text| text.len() >= SHORTEST)
            .flat_map(forms)
            .collect();
        Self {
            secrets: forms
                .iter()
                .map(|form| Finder::new(form).into_owned())
                .collect(),
            held: Vec::new(),
        }
    }

    pub fn whole(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = bytes.to_vec();
        for secret in &self.secrets {
            secret
                .find_iter(bytes)
                .for_each(|at| masked[at..at + secret.needle().len()].fill(b'*'));
        }
        masked
    }

    pub fn push(&mut self, bytes: &[u8]) -> Bytes {
        let mut masked = self.whole(&[&self.held, bytes].concat());
        let longest = self
            .secrets
            .iter()
            .map(|secret| secret.needle().len())
            .max()
            .unwrap_or(0);
        self.held = masked.split_off(masked.len().saturating_sub(longest));
        masked.into()
    }

    pub fn rest(self) -> Bytes {
        self.held.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn so_are_its_usual_encodings() {
        for form in ["YWJjL2RlZitnaGk=", "abc%2Fdef%2Bghi", "abc\\/def+ghi"] {
            assert_eq!(
                Mask::of("abc/def+ghi").whole(form.as_bytes()),
                b"*".repeat(form.len())
            );
        }
    }

    #[test]
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        for size in 1..20 {
            let mut mask = Mask::of("hunter2hunter2:a");
            let mut shown: Vec<u8> = b"\xffa hunter2hunter2 b"
                .chunks(size)
                .flat_map(|chunk| mask.push(chunk))
                .collect();
            shown.extend(mask.rest());
            assert_eq!(shown, b"\xffa ************** b");
        }
    }
}
