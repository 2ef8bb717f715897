//! Turns a patch into numbered lines with tones.

use cordon_proto::v1::ChangedFile;

use super::{
    files::file_heading,
    line::{Line, Tone},
};
use crate::text::{decoded, is_unsafe, visible_code};

/// The line number that leaves the number's column blank.
const UNNUMBERED: Option<u32> = Some(0);

/// Describes a whole patch in git's format. Invisible characters are spelled out.
pub fn diff(patch: &str) -> Vec<Line> {
    let mut reader = DiffReader::default();
    patch
        .split_inclusive('\n')
        .flat_map(|line| reader.read(line.as_bytes(), None))
        .collect()
}

/// Reads a patch one line at a time, so that a long patch need not be in memory.
#[derive(Default)]
pub(crate) struct DiffReader {
    section: Section,
    /// The number that the next line has in the new file.
    next_number: u32,
    /// The tone of the last line, which the rest of a very long line shares.
    last_tone: Option<Tone>,
}

/// The part of a file's patch that the reader is in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Hunks,
    Header,
    /// A header that has been put in words already, or a binary file's content.
    Skipped,
}

impl DiffReader {
    /// Reads the next line of the patch, and returns the lines to show for it.
    ///
    /// `file` is the file that starts at this line, if the caller knows. Its heading then takes
    /// the place of git's header.
    pub(crate) fn read(&mut self, line: &[u8], file: Option<&ChangedFile>) -> Vec<Line> {
        if line.starts_with(b"diff --git ") {
            return self.start_file(line, file);
        }
        if line.starts_with(b"@@ ") {
            self.section = Section::Hunks;
            self.next_number = first_new_line(&text_of(line)).unwrap_or(0);
            return self.show(Tone::Hunk, None, line);
        }

        match self.section {
            Section::Hunks => self.read_hunk_line(line),
            Section::Header => self.read_header_line(line),
            Section::Skipped => Vec::new(),
        }
    }

    /// Reads a further piece of a line that was too long to read at once.
    pub(crate) fn read_continuation(&self, piece: &[u8]) -> Vec<Line> {
        if self.section == Section::Skipped {
            return Vec::new();
        }
        let tone = self.last_tone.unwrap_or(Tone::Plain);
        code_lines(tone, UNNUMBERED, &format!("↪{}", text_of(piece)))
    }

    fn start_file(&mut self, line: &[u8], file: Option<&ChangedFile>) -> Vec<Line> {
        match file {
            Some(file) => {
                self.section = Section::Skipped;
                file_heading(file)
            }
            None => {
                self.section = Section::Header;
                vec![Line::new(Tone::File, text_of(line))]
            }
        }
    }

    fn read_header_line(&mut self, line: &[u8]) -> Vec<Line> {
        if line == b"GIT binary patch\n" {
            self.section = Section::Skipped;
            return vec![Line::warning("A binary file. Its content is not shown.")];
        }

        let repeats_the_path = matches!(line.first(), Some(b'+' | b'-'));
        if repeats_the_path || line.starts_with(b"index ") {
            return Vec::new();
        }
        self.show(Tone::Plain, None, line)
    }

    fn read_hunk_line(&mut self, line: &[u8]) -> Vec<Line> {
        let tone = match line.first() {
            Some(b'+') => Tone::Added,
            Some(b' ') => Tone::Plain,
            Some(b'-') => return self.show(Tone::Removed, UNNUMBERED, line),
            _ => return self.show(Tone::Faint, None, line),
        };
        self.next_number = self.next_number.saturating_add(1);
        self.show(tone, Some(self.next_number - 1), line)
    }

    fn show(&mut self, tone: Tone, number: Option<u32>, line: &[u8]) -> Vec<Line> {
        self.last_tone = Some(tone);
        code_lines(tone, number, &text_of(line))
    }
}

/// Decodes a line without its line feed. A carriage return stays, as it is part of the change.
fn text_of(line: &[u8]) -> String {
    decoded(line.strip_suffix(b"\n").unwrap_or(line))
}

/// Reads the 9 in a hunk header such as `@@ -7,3 +9,4 @@`.
fn first_new_line(header: &str) -> Option<u32> {
    let new_range = header.split(' ').nth(2)?.get(1..)?;
    new_range.split(',').next()?.parse().ok()
}

/// Makes a line of code, followed by a warning if it adds invisible characters.
///
/// The warning tells a real invisible character from text that only looks like its name.
fn code_lines(tone: Tone, number: Option<u32>, text: &str) -> Vec<Line> {
    let mut lines = vec![Line::new(tone, visible_code(text)).with_number(number)];

    let is_invisible = |c| c != '\t' && is_unsafe(c);
    if tone == Tone::Added && text.trim_end_matches('\r').contains(is_invisible) {
        let warning = "The line above has invisible characters, spelled out here.";
        lines.push(Line::warning(warning));
    }
    lines
}
