//! An operator's changes to the files of a plan.

use super::changes::{Change, ChangedFile};
use crate::domain::text::posted;

/// The most bytes in an operator's patch.
pub const MAX_PATCH: usize = 3 << 20;
/// How many paths one sentence names.
const NAMED_PATHS: usize = 5;
const MAX_PATH: usize = 200;

/// What to change in a commit. The hunk goes first, then the files, and then the patch is applied.
#[derive(Default)]
pub struct Amendment {
    /// An offset into the plan's patch, which lies in the hunk to drop.
    pub drop_hunk_at: Option<u64>,
    /// The files or directories that go back to what the base has.
    pub drop: Vec<String>,
    pub patch: Option<Vec<u8>>,
}

/// The paths that an amendment changed, by what happened to them.
#[derive(Default)]
pub struct Amended {
    pub dropped: Vec<String>,
    pub lost_a_hunk: Vec<String>,
    pub patched: Vec<String>,
}

impl Amended {
    /// Returns a sentence that says what the operator did. It is safe to post.
    pub fn sentence(&self) -> String {
        let parts = [
            ("dropped the changes to", &self.dropped),
            ("dropped a hunk of", &self.lost_a_hunk),
            ("changed", &self.patched),
        ];
        let parts = parts.into_iter().filter(|(_, paths)| !paths.is_empty());
        let parts: Vec<_> = parts
            .map(|(verb, paths)| format!("{verb} {}", name(paths)))
            .collect();
        format!("An operator {}.", parts.join(", and "))
    }
}

fn name(paths: &[String]) -> String {
    let code = |path: &String| posted::code(&path.as_str().into(), MAX_PATH);
    let named: Vec<_> = paths.iter().take(NAMED_PATHS).map(code).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// Returns the files of a change that are at `path`, or below it, or that were renamed from there.
pub fn files_at<'a>(files: &'a [ChangedFile], path: &str) -> Vec<&'a ChangedFile> {
    let wanted = path.trim_start_matches("./").trim_end_matches('/');
    let is_there = |path: &String| match path.strip_prefix(wanted) {
        Some(rest) => !wanted.is_empty() && (rest.is_empty() || rest.starts_with('/')),
        None => false,
    };
    let files = files.iter();
    files
        .filter(|file| is_there(&file.path) || file.old_path.iter().any(is_there))
        .collect()
}

/// Returns true if the file's patch has hunks that can be dropped one by one.
pub fn has_separate_hunks(file: &ChangedFile) -> bool {
    matches!(file.change, Change::Modified | Change::Renamed) && file.lines.is_some()
}

/// Returns a patch with only the hunk around `offset`. `section` is one file's part of a patch.
///
/// The result names the file's new path on both sides, so undoing it does not undo a rename.
pub fn hunk_at(section: &[u8], offset: usize) -> Option<Vec<u8>> {
    let mut path = None;
    let mut hunk = Vec::new();
    let mut line_start = 0;
    for line in section.split_inclusive(|byte| *byte == b'\n') {
        if line.starts_with(b"@@ ") {
            if line_start > offset {
                break;
            }
            hunk = at_its_new_place(line);
        } else if !hunk.is_empty() {
            hunk.extend(line);
        } else if let Some(name) = line.strip_prefix(b"+++ ") {
            path = Some(name);
        }
        line_start += line.len();
    }

    let path = path.filter(|_| !hunk.is_empty())?;
    Some([b"--- ", path, b"+++ ", path, &hunk].concat())
}

/// Returns a hunk's header with the hunk's line in the new file on both sides.
///
/// To undo a hunk, git starts to search at the old side's line. Earlier hunks have shifted the text,
/// so from there it could find another place that reads the same.
fn at_its_new_place(header: &[u8]) -> Vec<u8> {
    let header = String::from_utf8_lossy(header);
    let mut ranges = header.split(' ').skip(1);
    let mut next_range = || {
        let range = ranges.next().and_then(|range| range.get(1..));
        let range = range.unwrap_or_default();
        range.split_once(',').unwrap_or((range, "1"))
    };
    let ((_, old_length), (line, new_length)) = (next_range(), next_range());
    format!("@@ -{line},{old_length} +{line},{new_length} @@\n").into()
}

/// Undoes what an editor does to a patch: a byte order mark, Windows' line endings, and a lost
/// last line feed.
pub fn as_git_wrote_it(patch: &[u8]) -> Vec<u8> {
    let patch = patch.strip_prefix("\u{feff}".as_bytes()).unwrap_or(patch);
    let lines = || patch.split_inclusive(|byte| *byte == b'\n');
    // A patch of a file with such endings has them too, but git ends its own lines without.
    let was_converted = lines().any(|line| line.starts_with(b"@@ ") && line.ends_with(b"\r\n"));

    let mut restored = Vec::new();
    for line in lines() {
        let without_feed = line.strip_suffix(b"\n").unwrap_or(line);
        let without_return = without_feed.strip_suffix(b"\r").filter(|_| was_converted);
        restored.extend(without_return.unwrap_or(without_feed));
        restored.push(b'\n');
    }
    restored
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECTION: &str = "diff --git a/old b/new\nrename from old\nrename to new\n--- a/old\n\
                           +++ b/new\n@@ -1 +1 @@\n-a\n+++ b\n@@ -9 +12 @@\n-y\n+z\n";

    #[test]
    fn an_offset_names_the_hunk_around_it_and_the_header_is_in_none() {
        let at = |text: &str| {
            let hunk = hunk_at(SECTION.as_bytes(), SECTION.find(text).unwrap());
            hunk.map(|hunk| String::from_utf8(hunk).unwrap())
        };
        let header = "--- b/new\n+++ b/new\n";
        assert_eq!(
            at("-a\n").unwrap(),
            format!("{header}@@ -1,1 +1,1 @@\n-a\n+++ b\n")
        );
        assert_eq!(
            at("@@ -9").unwrap(),
            format!("{header}@@ -12,1 +12,1 @@\n-y\n+z\n")
        );
        assert_eq!(at("rename to"), None);
    }

    #[test]
    fn a_patch_from_windows_is_restored_and_a_patch_of_a_windows_file_is_kept() {
        let saved = format!("\u{feff}{}", SECTION.trim_end().replace('\n', "\r\n"));
        assert_eq!(as_git_wrote_it(saved.as_bytes()), SECTION.as_bytes());

        let of_such_a_file = b"@@ -1 +1 @@\n-a\r\n+b\r\n";
        assert_eq!(as_git_wrote_it(of_such_a_file), of_such_a_file);
    }
}
