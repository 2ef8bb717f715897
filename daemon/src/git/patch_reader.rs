//! Reads a patch in pieces of bounded size, however long its lines are.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

/// A line with more bytes than this is read in several pieces.
const MAX_PIECE: u64 = 1 << 20;

/// An open patch file, which is read from start to end.
pub(super) struct PatchReader {
    file: BufReader<File>,
    piece: Vec<u8>,
    is_at_line_start: bool,
}

/// A line of a patch, or a part of a very long line. It is never empty.
pub(super) struct Piece<'a> {
    /// The text, with the line feed if the line ends here.
    pub bytes: &'a [u8],
    /// False if this piece continues the previous one.
    pub starts_a_line: bool,
}

impl PatchReader {
    /// Opens a patch that git wrote.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: BufReader::with_capacity(64 << 10, File::open(path)?),
            piece: Vec::new(),
            is_at_line_start: true,
        })
    }

    /// Returns the next piece, or `None` at the end of the patch.
    pub fn next_piece(&mut self) -> io::Result<Option<Piece<'_>>> {
        self.piece.clear();
        let mut limited = self.file.by_ref().take(MAX_PIECE);
        limited.read_until(b'\n', &mut self.piece)?;
        if self.piece.is_empty() {
            return Ok(None);
        }

        let starts_a_line = self.is_at_line_start;
        self.is_at_line_start = self.piece.ends_with(b"\n");
        Ok(Some(Piece {
            bytes: &self.piece,
            starts_a_line,
        }))
    }
}

impl Piece<'_> {
    /// Returns true for the `diff --git` line that starts the section about one file.
    ///
    /// Every line of a file's content has a prefix in a patch, so none can look like this line.
    pub fn starts_a_section(&self) -> bool {
        self.starts_a_line && self.bytes.starts_with(b"diff --git ")
    }
}
