//! Writes a commit's patch and lists its changed files, both read back from the commit itself.

use std::{borrow::Cow, fs::File, io, path::Path, sync::LazyLock};

use regex::bytes::Regex;

use super::{command::Git, error::GitError, patch_reader::PatchReader, private_dir::PrivateGitDir};
use crate::{
    domain::{
        ids::Sha,
        plan::{Change, ChangedFile},
    },
    os::files::blocking,
};

/// How much a patch holds of a binary file.
#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    /// The patch holds the file's content, so that `git apply` takes the patch.
    Whole,
    /// The patch only names the file.
    Named,
}

/// The part of a patch from one `diff --git` line to the next.
struct Section {
    /// The section's offset in the patch, in bytes.
    start: u64,
    adds_invisible_text: bool,
}

impl Section {
    fn at(start: u64) -> Self {
        Self {
            start,
            adds_invisible_text: false,
        }
    }
}

impl PrivateGitDir {
    /// Writes the patch from `parent` to `commit` to `file`, and lists the files that it changes.
    pub async fn diff(
        &self,
        parent: &Sha,
        commit: &Sha,
        file: &Path,
        binary: Binary,
    ) -> Result<Vec<ChangedFile>, GitError> {
        let patch_format = match binary {
            Binary::Whole => "--binary",
            Binary::Named => "--patch",
        };
        let writing_patch = self
            .diff_tree(parent, commit, &[patch_format])
            .output_to(File::create(file)?)
            .run();
        let listing_files = self
            .diff_tree(parent, commit, &["-z", "--raw", "--numstat"])
            .run();
        let (listing, _) = tokio::try_join!(listing_files, writing_patch)?;

        let file = file.to_owned();
        let sections = blocking(move || read_sections(&file)).await?;
        parse_listing(&listing, &sections).ok_or(GitError::Unreadable("diff-tree"))
    }

    fn diff_tree(&self, parent: &Sha, commit: &Sha, format: &[&str]) -> Git {
        self.git("diff-tree")
            .setting("core.quotePath", "false")
            .args(["-r", "--find-renames"])
            .args(format)
            .args([parent.as_str(), commit.as_str()])
    }
}

/// Returns how many sections of a patch belong to a file with this change.
///
/// Git prints a change of type as a deletion and an addition.
pub(super) fn section_count(change: Change) -> usize {
    if change == Change::Retyped { 2 } else { 1 }
}

/// Returns the patch's sections, and then an empty one that marks the end of the patch.
///
/// Returns no sections at all if the file does not start as a patch does.
fn read_sections(file: &Path) -> io::Result<Vec<Section>> {
    let mut patch = PatchReader::open(file)?;
    let mut sections = Vec::new();
    let mut offset = 0;
    let mut is_added_line = false;

    while let Some(piece) = patch.next_piece()? {
        if piece.starts_a_section() {
            sections.push(Section::at(offset));
        }
        let Some(section) = sections.last_mut() else {
            return Ok(Vec::new());
        };

        if piece.starts_a_line {
            is_added_line = piece.bytes.starts_with(b"+");
        }
        if is_added_line && has_invisible_characters(piece.bytes) {
            section.adds_invisible_text = true;
        }
        offset += piece.bytes.len() as u64;
    }

    sections.push(Section::at(offset));
    Ok(sections)
}

fn has_invisible_characters(text: &[u8]) -> bool {
    static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}--[\t\r\n\x{FE0E}\x{FE0F}]]|\r[^\n]")
            .expect("the pattern is valid")
    });

    // Most lines are plain ASCII, and that is quicker to see without the pattern.
    let is_plain = text
        .iter()
        .all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t'));
    !is_plain && INVISIBLE.is_match(text)
}

/// Parses the output of `git diff-tree -z --raw --numstat`.
///
/// The listing has a raw record for each file, and then the line counts of each file, both in the
/// patch's order. Returns `None` if the listing is malformed or does not match the sections.
fn parse_listing(listing: &[u8], sections: &[Section]) -> Option<Vec<ChangedFile>> {
    let mut fields = listing
        .split(|&byte| byte == 0)
        .map(String::from_utf8_lossy)
        .peekable();

    let mut files = Vec::new();
    let mut remaining_sections = sections;
    while let Some(record) = fields.next_if(|field| field.starts_with(':')) {
        let file = parse_file(&record, &mut fields, remaining_sections)?;
        remaining_sections = remaining_sections.get(section_count(file.change)..)?;
        files.push(file);
    }

    for file in &mut files {
        let counts = fields.next()?;
        // A binary file has dashes in place of numbers.
        let mut counts = counts.split('\t').map(|count| count.parse().ok());
        let added = counts.next()?;
        let removed = counts.next()?;
        file.lines = added.zip(removed);

        if file.change == Change::Renamed {
            let _old_path = fields.next()?;
            let _new_path = fields.next()?;
        }
    }

    let only_the_end_remains = remaining_sections.len() == 1;
    only_the_end_remains.then_some(files)
}

/// Parses a record of the form `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS`, and takes the file's
/// paths from `fields`. `sections` starts with the file's own.
fn parse_file<'a>(
    record: &str,
    fields: &mut impl Iterator<Item = Cow<'a, str>>,
    sections: &[Section],
) -> Option<ChangedFile> {
    let status = record.rsplit(' ').next()?;
    let change = match status.chars().next()? {
        'A' => Change::Added,
        'D' => Change::Deleted,
        'R' => Change::Renamed,
        'T' => Change::Retyped,
        _ => Change::Modified,
    };

    let mut modes = record
        .strip_prefix(':')?
        .split(' ')
        .map(|mode| mode.trim_start_matches('0').to_owned());
    let old_mode = modes.next()?;
    let new_mode = modes.next()?;

    let old_path = if change == Change::Renamed {
        Some(fields.next()?.into_owned())
    } else {
        None
    };
    let path = fields.next()?.into_owned();

    let (own, later) = sections.split_at_checked(section_count(change))?;
    Some(ChangedFile {
        path,
        old_path,
        change,
        lines: None,
        patch: own.first()?.start..later.first()?.start,
        old_mode,
        new_mode,
        invisible: own.iter().any(|section| section.adds_invisible_text),
    })
}

/// Parses arbitrary bytes as a listing, against patches with several numbers of sections.
#[cfg(any(test, fuzzing))]
pub(super) fn fuzz(listing: &[u8]) {
    for count in 0..5 {
        let sections: Vec<_> = (0..count).map(Section::at).collect();
        parse_listing(listing, &sections);
    }
}
