//! Cuts the bytes of a log, a run's evidence or a patch into lines to show.

use std::mem;

use cordon_proto::v1::ChangedFile;

use crate::{
    describe::{self, DiffReader, Line},
    request::Source,
    text::Decoder,
};

/// A longer line of a log or a patch is shown in pieces.
const MAX_LINE_BYTES: usize = 4096;
/// An entry of evidence is JSON, which can be read only as a whole. A longer one is not shown.
const MAX_EVIDENCE_BYTES: usize = 1 << 20;

/// Reads consecutive bytes of one file. To read from another place, make a new reader.
pub struct LineReader {
    format: Format,
    /// The start of a line whose end has not arrived.
    unfinished: Vec<u8>,
    /// Whether the next piece continues a line that was too long.
    continues_line: bool,
    /// Whether the next piece may be only the end of a line, because reading began anywhere.
    may_start_mid_line: bool,
}

enum Format {
    Log,
    Evidence,
    Diff(DiffReader),
}

impl LineReader {
    /// Makes a reader for any place in a log or evidence, or for the start of a file in a patch.
    pub fn new(source: &Source) -> Self {
        Self::of(match source {
            Source::Log(_) => Format::Log,
            Source::Evidence(_) => Format::Evidence,
            Source::Diff { .. } => Format::Diff(DiffReader::default()),
        })
    }

    fn of(format: Format) -> Self {
        Self {
            may_start_mid_line: !matches!(format, Format::Diff(_)),
            format,
            unfinished: Vec::new(),
            continues_line: false,
        }
    }

    /// Reads `data`, which starts at `offset`, and returns the lines that it completes.
    ///
    /// `files` are the files of a patch.
    pub fn read(&mut self, data: &[u8], offset: u64, files: &[ChangedFile]) -> Vec<Line> {
        let mut bytes = mem::take(&mut self.unfinished);
        let mut offset = offset - bytes.len() as u64;
        bytes.extend(data);

        let mut lines = Vec::new();
        let mut rest = &bytes[..];
        while let Some(length) = self.next_piece_length(rest) {
            let (piece, after) = rest.split_at(length);
            let is_fragment = self.may_start_mid_line && offset > 0;
            if !is_fragment {
                lines.extend(at_offset(self.lines_of(piece, offset, files), offset));
            }

            self.may_start_mid_line = false;
            self.continues_line = !piece.ends_with(b"\n");
            offset += length as u64;
            rest = after;
        }

        self.unfinished = rest.into();
        lines
    }

    /// Returns how many of the bytes that were read belong to an unfinished line.
    pub fn unfinished_bytes(&self) -> u64 {
        self.unfinished.len() as u64
    }

    /// Returns a log's unfinished line, which starts at `offset`, to show until it is complete.
    pub fn unfinished_lines(&self, offset: u64) -> Vec<Line> {
        match self.format {
            Format::Log => at_offset(log_lines(&self.unfinished), offset),
            Format::Evidence | Format::Diff(_) => Vec::new(),
        }
    }

    /// Forgets the unfinished line, because the next bytes will start a new one.
    pub fn abandon_line(&mut self) {
        self.unfinished.clear();
        self.continues_line = false;
    }

    /// Measures the next whole line, or as much of a very long line as is shown in one piece.
    ///
    /// Returns `None` if more bytes are needed.
    fn next_piece_length(&self, bytes: &[u8]) -> Option<usize> {
        let limit = match self.format {
            Format::Evidence => MAX_EVIDENCE_BYTES,
            Format::Log | Format::Diff(_) => MAX_LINE_BYTES,
        };

        let line_feed = bytes.iter().take(limit).position(|&byte| byte == b'\n');
        if let Some(index) = line_feed {
            return Some(index + 1);
        }
        if bytes.len() <= limit {
            return None;
        }

        // Cut between two characters. In UTF-8, up to three bytes like 0b10xxxxxx continue one.
        let starts_a_character = |index: &usize| bytes[*index] & 0xc0 != 0x80;
        let cut = (limit - 3..=limit).rfind(starts_a_character);
        Some(cut.unwrap_or(limit))
    }

    fn lines_of(&mut self, piece: &[u8], offset: u64, files: &[ChangedFile]) -> Vec<Line> {
        match &mut self.format {
            Format::Log => log_lines(piece),
            Format::Evidence if self.continues_line => Vec::new(),
            Format::Evidence => describe::evidence(piece, false),
            Format::Diff(diff) if self.continues_line => diff.read_continuation(piece),
            Format::Diff(diff) => {
                let file = file_at(files, offset).map(|index| &files[index]);
                let starting_here = file.filter(|file| file.offset == offset);
                diff.read(piece, starting_here)
            }
        }
    }
}

/// Returns the whole lines of a patch that is in memory, or of its start.
pub fn patch_lines(patch: &[u8], files: &[ChangedFile]) -> Vec<Line> {
    LineReader::of(Format::Diff(DiffReader::default())).read(patch, 0, files)
}

/// Returns the index of the file whose part of the patch holds this offset.
pub fn file_at(files: &[ChangedFile], offset: u64) -> Option<usize> {
    files
        .partition_point(|file| file.offset <= offset)
        .checked_sub(1)
}

/// One line of a log can become several, since each state of a progress bar gets its own.
fn log_lines(piece: &[u8]) -> Vec<Line> {
    let mut decoder = Decoder::default();
    let text = decoder.push(piece) + &decoder.finish();
    text.split_terminator('\n').map(Line::plain).collect()
}

fn at_offset(mut lines: Vec<Line>, offset: u64) -> Vec<Line> {
    for line in &mut lines {
        line.offset = Some(offset);
    }
    lines
}
