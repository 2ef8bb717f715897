//! Writes and reads the numbers and byte strings that the helper's formats are made of.
//!
//! A number takes seven bits in each byte, lowest first. So a small number is one byte, which keeps
//! the list of a large tree short.

use std::io::{self, Read, Write};

/// This is more than Linux takes as one argument or variable.
pub const MAX_TEXT: usize = 1 << 20;

/// Adds the writing half to any stream.
pub trait WriteWire: Write {
    /// Writes a number.
    fn put_number(&mut self, number: impl Into<u64>) -> io::Result<()> {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.write_all(&[rest as u8 | 0x80])?;
            rest >>= 7;
        }
        self.write_all(&[rest as u8])
    }

    /// Writes the length of `bytes`, and then the bytes.
    fn put_bytes(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.put_number(bytes.as_ref().len() as u64)?;
        self.write_all(bytes.as_ref())
    }
}

impl<W: Write> WriteWire for W {}

/// Adds the reading half to any stream. The stream may be hostile.
pub trait ReadWire: Read {
    /// Reads exactly `N` bytes.
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads a number, which must fit into `N`.
    fn number<N: TryFrom<u64>>(&mut self) -> io::Result<N> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.array()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return N::try_from(number).map_err(|_| invalid("a number is too large"));
            }
        }
        Err(invalid("a number does not end"))
    }

    /// Reads a byte string of at most `limit` bytes.
    fn byte_string(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        let length = self.number()?;
        if length > limit {
            return Err(invalid("a string is too long"));
        }
        let mut bytes = vec![0; length];
        self.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl<R: Read> ReadWire for R {}

/// Writes the number of `items`, and then each item.
pub fn put_list<W: Write, T>(
    stream: &mut W,
    items: &[T],
    put: impl Fn(&mut W, &T) -> io::Result<()>,
) -> io::Result<()> {
    stream.put_number(items.len() as u64)?;
    items.iter().try_for_each(|item| put(stream, item))
}

/// Writes a list of texts.
pub fn put_texts(stream: &mut impl Write, texts: &[String]) -> io::Result<()> {
    put_list(stream, texts, |stream, text| stream.put_bytes(text))
}

/// Reads what [`put_list`] wrote.
pub fn list<R: Read, T>(
    stream: &mut R,
    read: impl Fn(&mut R) -> io::Result<T>,
) -> io::Result<Vec<T>> {
    let count: usize = stream.number()?;
    (0..count).map(|_| read(stream)).collect()
}

/// Reads one text.
pub fn text(stream: &mut impl Read) -> io::Result<String> {
    String::from_utf8(stream.byte_string(MAX_TEXT)?).map_err(io::Error::other)
}

/// Makes the error for bytes that break a format.
pub fn invalid(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// Copies exactly `length` bytes.
pub fn copy_exactly(from: impl Read, to: &mut impl Write, length: u64) -> io::Result<()> {
    if io::copy(&mut from.take(length), to)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}
