//! Reads a commit's changes back from the commit itself.

use std::{
    fs::File,
    io::{
        BufRead, BufReader, {self},
    },
    path::Path,
    sync::LazyLock,
};

use regex::bytes::Regex;

use super::{PrivateGitDir, command::GitError};
use crate::{
    domain::{
        ids::Sha,
        plan::{Change, ChangedFile},
    },
    os::files::blocking,
};

/// A longer line is read in pieces.
const MAX_PIECE: u64 = 1 << 20;

/// What a patch has of a binary file.
#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    /// Its content, so that `git apply` takes the patch.
    Whole,
    Named,
}

impl PrivateGitDir {
    /// Writes a patch to `file`, and lists its files.
    pub async fn diff(
        &self,
        parent: &Sha,
        commit: &Sha,
        file: &Path,
        binary: Binary,
    ) -> Result<Vec<ChangedFile>, GitError> {
        let diff = |format: &[&str]| {
            let git = self.git("diff-tree").setting("core.quotePath", "false");
            git.args(["-r", "--find-renames"])
                .args(format)
                .args([parent.as_str(), commit.as_str()])
        };
        let patch = diff(&[if binary == Binary::Whole {
            "--binary"
        } else {
            "--patch"
        }])
        .output_to(File::create(file)?)
        .run();
        let (listing, _) = tokio::try_join!(diff(&["-z", "--raw", "--numstat"]).run(), patch)?;
        let file = file.to_owned();
        let sections = blocking(move || sections(&file)).await?;
        parse(&listing, &sections).ok_or(GitError::Unreadable("diff-tree"))
    }
}

/// A change of type is printed as a deletion and an addition.
pub(super) fn sections_for(change: Change) -> usize {
    if change == Change::Retyped { 2 } else { 1 }
}

struct Section {
    start: u64,
    invisible: bool,
}

/// Each `diff --git` line starts one, and so does the end. Content lines all have a prefix, so none looks like it.
fn sections(file: &Path) -> io::Result<Vec<Section>> {
    static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}--[\t\r\n\x{FE0E}\x{FE0F}]]|\r[^\n]")
            .expect("the pattern is valid")
    });
    let mut patch = BufReader::with_capacity(64 << 10, File::open(file)?);
    let (mut sections, mut offset): (Vec<Section>, _) = Default::default();
    let (mut piece, mut starts_a_line, mut is_added) = (Vec::new(), true, false);
    loop {
        piece.clear();
        let length = io::Read::take(&mut patch, MAX_PIECE).read_until(b'\n', &mut piece)?;
        if length == 0 || starts_a_line && piece.starts_with(b"diff --git ") {
            sections.push(Section {
                start: offset,
                invisible: false,
            });
        }
        let Some(section) = sections.last_mut().filter(|_| length > 0) else {
            return Ok(sections);
        };
        is_added = if starts_a_line {
            piece.starts_with(b"+")
        } else {
            is_added
        };
        let is_plain = || {
            piece
                .iter()
                .all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t'))
        };
        section.invisible |= is_added && !is_plain() && INVISIBLE.is_match(&piece);
        starts_a_line = piece.ends_with(b"\n");
        offset += length as u64;
    }
}

/// The listing has a raw record for each file, and then a line count for each, in the patch's order.
fn parse(listing: &[u8], sections: &[Section]) -> Option<Vec<ChangedFile>> {
    let mut fields = listing
        .split(|&byte| byte == 0)
        .map(String::from_utf8_lossy)
        .peekable();
    let mut files = Vec::new();
    let mut section = 0;
    while let Some(record) = fields.next_if(|field| field.starts_with(':')) {
        let change = match record.rsplit(' ').next()?.chars().next()? {
            'A' => Change::Added,
            'D' => Change::Deleted,
            'R' => Change::Renamed,
            'T' => Change::Retyped,
            _ => Change::Modified,
        };
        let old_path = if change == Change::Renamed {
            Some(fields.next()?.into_owned())
        } else {
            None
        };
        let next = section + sections_for(change);
        let patch = sections.get(section)?.start..sections.get(next)?.start;
        let invisible = sections[section..next]
            .iter()
            .any(|section| section.invisible);
        let mut modes = record[1..]
            .split(' ')
            .map(|mode| mode.trim_start_matches('0').to_owned());
        let (old_mode, new_mode) = (modes.next()?, modes.next()?);
        section = next;
        files.push(ChangedFile {
            path: fields.next()?.into_owned(),
            old_path,
            change,
            lines: None,
            patch,
            old_mode,
            new_mode,
            invisible,
        });
    }
    for file in &mut files {
        let counts = fields.next()?;
        let mut counts = counts.split('\t').map(|count| count.parse().ok());
        file.lines = counts.next()?.zip(counts.next()?);
        if file.change == Change::Renamed {
            fields.nth(1)?;
        }
    }
    (section + 1 == sections.len()).then_some(files)
}

#[cfg(any(test, fuzzing))]
pub(super) fn fuzz(listing: &[u8]) {
    for count in 0..5 {
        parse(
            listing,
            &(0..count)
                .map(|start| Section {
                    start,
                    invisible: false,
                })
                .collect::<Vec<_>>(),
        );
    }
}
