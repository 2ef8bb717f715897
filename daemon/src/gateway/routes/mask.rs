//! Blanks a secret out of a stream of bytes, whose length stays the same.

use bytes::Bytes;
use memchr::memmem::Finder;

/// Anything shorter would occur by chance in a download, which masking would corrupt.
const SHORTEST: usize = 8;

pub struct Mask {
    secrets: Vec<Finder<'static>>,
    /// The end of what came, which may be the start of a secret.
    held: Vec<u8>,
}

impl Mask {
    pub fn new(secrets: &[&str]) -> Self {
        let secrets = secrets.iter().filter(|secret| secret.len() >= SHORTEST);
        Self { secrets: secrets.map(|secret| Finder::new(secret).into_owned()).collect(), held: Vec::new() }
    }

    pub fn whole(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = bytes.to_vec();
        for secret in &self.secrets {
            secret.find_iter(bytes).for_each(|at| masked[at..at + secret.needle().len()].fill(b'*'));
        }
        masked
    }

    pub fn push(&mut self, bytes: &[u8]) -> Bytes {
        let mut masked = self.whole(&[&self.held, bytes].concat());
        let longest = self.secrets.iter().map(|secret| secret.needle().len()).max().unwrap_or(0);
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
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        for size in 1..20 {
            let mut mask = Mask::new(&["hunter2hunter2", "a"]);
            let mut shown: Vec<u8> =
                b"\xffa hunter2hunter2 b".chunks(size).flat_map(|chunk| mask.push(chunk)).collect();
            shown.extend(mask.rest());
            assert_eq!(shown, b"\xffa ************** b");
        }
    }
}
