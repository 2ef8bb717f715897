//! Finds the secrets that a commit adds to a repository.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
    io, iter,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    error::GitError, patch::section_count, patch_reader::PatchReader, private_dir::PrivateGitDir,
};
use crate::{
    domain::{
        ids::Sha,
        plan::ChangedFile,
        text::secrets::{LONGEST, Scanner},
    },
    os::files::blocking,
};

/// A file's added text is scanned whenever this many bytes have gathered.
const BLOCK_BYTES: usize = 1 << 20;
/// With more lines of secrets than this, none is looked up in the parent, and all count as new.
const MAX_LOOKED_UP: usize = 1000;

/// One line of a secret in a changed file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SecretLine {
    /// The file's index in the list of changed files.
    file: usize,
    /// The kind of secret, in words for the operator.
    what: &'static str,
    text: Vec<u8>,
}

impl PrivateGitDir {
    /// Lists each secret that `commit` adds and that was nowhere in `parent`, as "WHAT in PATH".
    ///
    /// `files` and `patch` are what [`Self::diff`] gave for the two commits.
    pub async fn new_secrets(
        &self,
        parent: &Sha,
        commit: &Sha,
        files: &[ChangedFile],
        patch: &Path,
        scanner: Arc<Scanner>,
    ) -> Result<Vec<String>, GitError> {
        // The usual patch has a binary file's content in compressed form.
        let patch = if files.iter().any(ChangedFile::is_unreadable) {
            self.write_patch_as_text(parent, commit).await?
        } else {
            patch.to_owned()
        };

        let file_of_each_section = file_of_each_section(files);
        let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
        let found = blocking(move || {
            let mut search = Search::new(&scanner);
            search.scan_patch(&patch, &file_of_each_section)?;
            for (file, path) in paths.iter().enumerate() {
                search.scan(file, path.as_bytes());
            }
            io::Result::Ok(search.found)
        })
        .await?;

        let in_parent = if found.len() <= MAX_LOOKED_UP {
            let texts = found.iter().map(|line| line.text.as_slice()).collect();
            self.texts_occurring_in(parent, texts).await?
        } else {
            HashSet::new()
        };
        let new = found
            .iter()
            .filter(|line| !in_parent.contains(&line.text))
            .map(|line| format!("{} in {}", line.what, files[line.file].path));
        Ok(new.collect())
    }

    /// Writes a patch that treats every file as text, and returns the patch's path.
    async fn write_patch_as_text(&self, parent: &Sha, commit: &Sha) -> Result<PathBuf, GitError> {
        let patch = self.directory.join("as-text.patch");
        self.git("diff-tree")
            .args(["-r", "--find-renames", "--text", "--unified=0"])
            .args([parent.as_str(), commit.as_str()])
            .output_to(File::create(&patch)?)
            .run()
            .await?;
        Ok(patch)
    }

    /// Returns those of `texts` that occur in any file of `commit`.
    async fn texts_occurring_in(
        &self,
        commit: &Sha,
        texts: Vec<&[u8]>,
    ) -> Result<HashSet<Vec<u8>>, GitError> {
        if texts.is_empty() {
            return Ok(HashSet::new());
        }
        let matches = self
            .git("grep")
            .args(["--text", "--fixed-strings", "--only-matching", "-h"])
            .args(["-f", "-", commit.as_str()])
            .input(texts.join(&b'\n'))
            .run_accepting(&[0, 1])
            .await?
            .stdout;

        // Where two texts overlap, git prints only one, so a text may be part of a line.
        let occurring = texts
            .into_iter()
            .filter(|text| memchr::memmem::find(&matches, text).is_some())
            .map(Into::into);
        Ok(occurring.collect())
    }
}

/// Returns the index of the file that each section of the patch is about.
fn file_of_each_section(files: &[ChangedFile]) -> Vec<usize> {
    files
        .iter()
        .enumerate()
        .flat_map(|(index, file)| iter::repeat_n(index, section_count(file.change)))
        .collect()
}

/// Gathers the lines of secrets, up to one more than [`MAX_LOOKED_UP`].
struct Search<'a> {
    scanner: &'a Scanner,
    found: BTreeSet<SecretLine>,
}

impl<'a> Search<'a> {
    fn new(scanner: &'a Scanner) -> Self {
        Self {
            scanner,
            found: BTreeSet::new(),
        }
    }

    /// Scans the lines that a patch adds, and the unchanged lines around them.
    ///
    /// The unchanged lines count because a key's first line may be old while its body is new.
    fn scan_patch(&mut self, patch: &Path, file_of_each_section: &[usize]) -> io::Result<()> {
        let mut patch = PatchReader::open(patch)?;
        let mut later_files = file_of_each_section.iter().copied();
        let mut file = 0;
        let mut text = Vec::new();
        let mut is_in_a_hunk = false;
        let mut is_wanted_line = false;

        while let Some(piece) = patch.next_piece()? {
            if piece.starts_a_section() {
                self.scan(file, &text);
                text.clear();
                file = later_files.next().unwrap_or(file);
                is_in_a_hunk = false;
            }

            let mut content = piece.bytes;
            if piece.starts_a_line {
                is_in_a_hunk |= piece.bytes.starts_with(b"@@ ");
                is_wanted_line = is_in_a_hunk && matches!(piece.bytes[0], b'+' | b' ');
                content = &piece.bytes[1..];
            }
            if is_wanted_line {
                text.extend(content);
            }

            if text.len() >= BLOCK_BYTES {
                self.scan(file, &text);
                // The end is scanned again with the next block, in case a secret lies across both.
                text.drain(..text.len() - LONGEST);
            }
        }

        self.scan(file, &text);
        Ok(())
    }

    fn scan(&mut self, file: usize, text: &[u8]) {
        for hit in self.scanner.find(text) {
            // A key's first line says little, so a key is old only if each of its lines is.
            let lines = text[hit.bytes]
                .split(|byte| byte.is_ascii_whitespace())
                .filter(|line| !line.is_empty());

            let room = (MAX_LOOKED_UP + 1).saturating_sub(self.found.len());
            for line in lines.take(room) {
                self.found.insert(SecretLine {
                    file,
                    what: hit.what,
                    text: line.into(),
                });
            }
        }
    }
}
