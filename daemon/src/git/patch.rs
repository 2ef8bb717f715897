//! Reads a commit's changes back from the commit itself.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use super::{Scratch, command::GitError};
use crate::domain::{
    ids::Sha,
    plan::{Change, ChangedFile},
};
use crate::files::blocking;

/// What a patch has of a binary file.
#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    /// Its content, so that `git apply` takes the patch.
    Whole,
    Named,
}

impl Scratch {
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
            git.args(["-r", "--find-renames"]).args(format).args([parent.as_str(), commit.as_str()])
        };
        let patch = diff(&[if binary == Binary::Whole { "--binary" } else { "--patch" }])
            .output_to(File::create(file)?)
            .run();
        let (listing, _) = tokio::try_join!(diff(&["-z", "--raw", "--numstat"]).run(), patch)?;
        let file = file.to_owned();
        let starts = blocking(move || section_starts(&file)).await?;
        parse(&listing, &starts).ok_or(GitError::Unreadable("diff-tree"))
    }
}

/// Where each `diff --git` line starts, and then the end. Content lines all have a prefix, so none looks like one.
fn section_starts(file: &Path) -> io::Result<Vec<u64>> {
    let mut patch = BufReader::new(File::open(file)?);
    let (mut starts, mut offset) = (Vec::new(), 0);
    let mut start = Vec::new();
    loop {
        start.clear();
        let mut length = io::Read::take(&mut patch, 16).read_until(b'\n', &mut start)?;
        if length == 0 || start.starts_with(b"diff --git ") {
            starts.push(offset);
        }
        if length == 0 {
            return Ok(starts);
        }
        if !start.ends_with(b"\n") {
            length += patch.skip_until(b'\n')?;
        }
        offset += length as u64;
    }
}

/// The listing has a raw record for each file, and then a line count for each, in the patch's order.
fn parse(listing: &[u8], starts: &[u64]) -> Option<Vec<ChangedFile>> {
    let mut fields = listing.split(|&byte| byte == 0).map(String::from_utf8_lossy).peekable();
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
        let old_path = if change == Change::Renamed { Some(fields.next()?.into_owned()) } else { None };
        // A change of type is printed as a deletion and an addition.
        let next = section + if change == Change::Retyped { 2 } else { 1 };
        let patch = *starts.get(section)?..*starts.get(next)?;
        section = next;
        files.push(ChangedFile { path: fields.next()?.into_owned(), old_path, change, lines: None, patch });
    }
    for file in &mut files {
        let counts = fields.next()?;
        let mut counts = counts.split('\t').map(|count| count.parse().ok());
        file.lines = counts.next()?.zip(counts.next()?);
        if file.change == Change::Renamed {
            fields.nth(1)?;
        }
    }
    (section + 1 == starts.len()).then_some(files)
}
