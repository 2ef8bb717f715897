//! SHA-256, as FIPS 180-4 defines it. The helper is built without dependencies, so it has its own.
//!
//! A test in the daemon compares it with the `sha2` crate.

use std::io::{self, Write};

const BLOCK: usize = 64;
/// The standard takes its constants from the cube roots and the square roots of the first primes.
const ROUND_CONSTANTS: [u32; 64] = fractions_of_roots(3);
const FIRST_STATE: [u32; 8] = fractions_of_roots(2);

/// Hashes all that is written to it.
pub struct Sha256 {
    state: [u32; 8],
    /// The start of a block that is not yet complete.
    pending: Vec<u8>,
    length: u64,
}

impl Default for Sha256 {
    fn default() -> Self {
        Self {
            state: FIRST_STATE,
            pending: Vec::new(),
            length: 0,
        }
    }
}

impl Sha256 {
    /// Returns the digest.
    pub fn finish(mut self) -> [u8; 32] {
        let bits = (self.length * 8).to_be_bytes();
        self.pending.push(0x80);
        let padded = (self.pending.len() + bits.len()).next_multiple_of(BLOCK);
        self.pending.resize(padded - bits.len(), 0);
        self.add(&bits);

        let mut digest = [0; 32];
        digest.copy_from_slice(self.state.map(u32::to_be_bytes).as_flattened());
        digest
    }

    fn add(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
        let (blocks, rest) = self.pending.as_chunks();
        for block in blocks {
            compress(&mut self.state, block);
        }
        self.pending.drain(..self.pending.len() - rest.len());
    }
}

impl Write for Sha256 {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len() as u64;
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Mixes one block into the state. The names of the words are the standard's.
fn compress(state: &mut [u32; 8], block: &[u8; BLOCK]) {
    let mut w = [0u32; 64];
    for (word, bytes) in w.iter_mut().zip(block.as_chunks().0) {
        *word = u32::from_be_bytes(*bytes);
    }
    for t in 16..64 {
        let s0 = w[t - 15].rotate_right(7) ^ w[t - 15].rotate_right(18) ^ (w[t - 15] >> 3);
        let s1 = w[t - 2].rotate_right(17) ^ w[t - 2].rotate_right(19) ^ (w[t - 2] >> 10);
        w[t] = sum([w[t - 16], s0, w[t - 7], s1]);
    }

    let mut words = *state;
    for t in 0..64 {
        let [a, b, c, d, e, f, g, h] = words;
        let sum1 = e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25);
        let sum0 = a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22);
        let choice = (e & f) ^ (!e & g);
        let majority = (a & b) ^ (a & c) ^ (b & c);
        let t1 = sum([h, sum1, choice, ROUND_CONSTANTS[t]]).wrapping_add(w[t]);
        words = [
            sum([t1, sum0, majority, 0]),
            a,
            b,
            c,
            d.wrapping_add(t1),
            e,
            f,
            g,
        ];
    }

    for (kept, word) in state.iter_mut().zip(words) {
        *kept = kept.wrapping_add(word);
    }
}

#[inline(always)]
fn sum([a, b, c, d]: [u32; 4]) -> u32 {
    a.wrapping_add(b).wrapping_add(c).wrapping_add(d)
}

/// Returns the first 32 bits after the point of this root of each of the first `N` primes.
const fn fractions_of_roots<const N: usize>(degree: u32) -> [u32; N] {
    let mut fractions = [0; N];
    let mut count = 0;
    let mut number = 2;
    while count < N {
        if is_prime(number) {
            fractions[count] = whole_root(number << (32 * degree), degree) as u32;
            count += 1;
        }
        number += 1;
    }
    fractions
}

const fn is_prime(number: u128) -> bool {
    let mut divisor = 2;
    while !number.is_multiple_of(divisor) {
        divisor += 1;
    }
    divisor == number
}

/// Finds a root of under 40 bits, one bit at a time.
const fn whole_root(number: u128, degree: u32) -> u128 {
    let mut root: u128 = 0;
    let mut bit = 1 << 39;
    while bit > 0 {
        if (root | bit).pow(degree) <= number {
            root |= bit;
        }
        bit >>= 1;
    }
    root
}
