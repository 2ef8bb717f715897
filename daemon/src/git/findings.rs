//! Looks up the lines that a review's findings name, in a commit and in its patch.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
};

use super::{error::GitError, private_dir::PrivateGitDir};
use crate::{
    domain::{
        ids::Sha,
        plan::ChangedFile,
        review::{Excerpt, Finding},
        text::shorten::shorten,
    },
    os::files::blocking,
};

/// Findings after this many get no excerpt and no inline comment.
const MAX_PLACED: usize = 200;
/// The most that is read of one file's part of the patch.
const MAX_PATCH_BYTES: u64 = 4 << 20;
/// An excerpt has this many lines before the finding's line, and as many after it.
const CONTEXT_LINES: u32 = 2;
const MAX_LINE_LENGTH: usize = 300;

impl PrivateGitDir {
    /// Fills in each finding's `code` and `in_diff`.
    ///
    /// `files` and `patch` are what [`Self::diff`] gave for `commit`.
    pub async fn locate_findings(
        &self,
        findings: &mut [Finding],
        commit: &Sha,
        files: &[ChangedFile],
        patch: &Path,
    ) -> Result<(), GitError> {
        let mut by_path: BTreeMap<String, Vec<(u32, &mut Finding)>> = BTreeMap::new();
        for finding in findings.iter_mut().take(MAX_PLACED) {
            if let Some(path) = &finding.path
                && let Some(line) = finding.line
            {
                let in_this_file = by_path.entry(path.raw().into()).or_default();
                in_this_file.push((line, finding));
            }
        }

        for (path, findings) in by_path {
            let hunks = match files.iter().find(|file| file.path == path) {
                Some(file) => {
                    let patch = patch.to_owned();
                    let part = file.patch.clone();
                    blocking(move || read_hunks(&patch, part)).await?
                }
                None => Vec::new(),
            };
            let text = self.text_of(commit, &path).await?;

            for (line, finding) in findings {
                // A comment on several lines must lie within one hunk.
                let start = finding.suggestion.as_ref().and_then(|it| it.start_line);
                let lines = [start.unwrap_or(line), line];
                let shows_them = |hunk: &Range<u32>| lines.iter().all(|it| hunk.contains(it));
                finding.in_diff = hunks.iter().any(shows_them);
                finding.code = excerpt(&text, line);
            }
        }
        Ok(())
    }
}

/// Returns the lines of the new file that each hunk shows. `part` is the file's range of bytes in
/// the patch.
fn read_hunks(patch: &Path, part: Range<u64>) -> io::Result<Vec<Range<u32>>> {
    let mut file = File::open(patch)?;
    file.seek(SeekFrom::Start(part.start))?;
    let length = (part.end - part.start).min(MAX_PATCH_BYTES);

    let mut hunks = Vec::new();
    for line in BufReader::new(file.take(length)).split(b'\n') {
        if let Some(hunk) = parse_hunk_header(&line?) {
            hunks.push(hunk);
        }
    }
    Ok(hunks)
}

/// Returns the new file's lines from a header such as `@@ -1,4 +1,6 @@`.
fn parse_hunk_header(line: &[u8]) -> Option<Range<u32>> {
    let header = String::from_utf8_lossy(line.strip_prefix(b"@@ ")?);
    let new_side = header.split(' ').nth(1)?.strip_prefix('+')?;

    // Git leaves out a count of one.
    let (start, count) = new_side.split_once(',').unwrap_or((new_side, "1"));
    let start: u32 = start.parse().ok()?;
    let count: u32 = count.parse().ok()?;
    Some(start..start.saturating_add(count))
}

/// Returns `line` with the lines around it, or `None` if the text ends before that line.
fn excerpt(text: &str, line: u32) -> Option<Excerpt> {
    let first_line = line.saturating_sub(CONTEXT_LINES).max(1);
    let lines_before = (line - first_line) as usize;
    let lines: Vec<_> = text
        .lines()
        .skip(first_line as usize - 1)
        .take(lines_before + 1 + CONTEXT_LINES as usize)
        .map(|line| shorten(line, MAX_LINE_LENGTH))
        .collect();

    let has_the_line = lines.len() > lines_before;
    has_the_line.then_some(Excerpt { first_line, lines })
}
