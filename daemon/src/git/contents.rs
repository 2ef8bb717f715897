//! Reads what a commit adds, for its inspection: secrets and links.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::File,
    io::{
        BufRead, BufReader, Read, {self},
    },
    path::Path,
    sync::Arc,
};

use super::{PrivateGitDir, command::GitError, patch::sections_for};
use crate::{
    domain::{
        ids::Sha,
        plan::ChangedFile,
        policy::paths::escapes,
        text::secrets::{LONGEST, Scanner},
    },
    os::files::blocking,
};

const BLOCK: usize = 1 << 20;
/// With more secrets than this, all count as new.
const MAX_LOOKED_UP: usize = 1000;
/// The longest target that a link can have.
const MAX_TARGET: u64 = 4096;

/// A file's index, what kind of secret it is, and a line of the secret.
type Found = (usize, &'static str, Vec<u8>);

impl PrivateGitDir {
    /// Each secret that `commit` adds and that was nowhere in `parent`, as "WHAT in PATH". `patch` is their diff.
    pub async fn new_secrets(
        &self,
        (parent, commit): (&Sha, &Sha),
        files: &[ChangedFile],
        patch: &Path,
        scanner: Arc<Scanner>,
    ) -> Result<Vec<String>, GitError> {
        // A patch has a binary file's content compressed.
        let as_text = self.directory.join("as-text.patch");
        let patch = if files.iter().any(ChangedFile::is_unreadable) {
            let diff = self.git("diff-tree").args([
                "-r",
                "--find-renames",
                "--text",
                "--unified=0",
                parent.as_str(),
                commit.as_str(),
            ]);
            diff.output_to(File::create(&as_text)?).run().await?;
            as_text
        } else {
            patch.into()
        };
        let sections =
            |(index, file): (usize, &ChangedFile)| vec![index; sections_for(file.change)];
        let (owners, names): (Vec<_>, Vec<_>) = (
            files.iter().enumerate().flat_map(sections).collect(),
            files.iter().map(|file| file.path.clone()).collect(),
        );
        let found = blocking(move || {
            let mut found = scan(&patch, &owners, &scanner)?;
            names
                .iter()
                .enumerate()
                .for_each(|(index, name)| note(&mut found, index, name.as_bytes(), &scanner));
            io::Result::Ok(found)
        })
        .await?;
        let few = found
            .iter()
            .map(|(.., secret)| &secret[..])
            .filter(|_| found.len() <= MAX_LOOKED_UP);
        let known = self.occurring(parent, few.collect()).await?;
        let new = found.iter().filter(|(.., secret)| !known.contains(secret));
        Ok(new
            .map(|(index, what, _)| format!("{what} in {}", files[*index].path))
            .collect())
    }

    /// The links that lead out of `commit`'s tree, unless they did so in `parent` already, with the same target.
    pub async fn new_escapes(
        &self,
        parent: &Sha,
        commit: &Sha,
        files: &[ChangedFile],
    ) -> Result<Vec<String>, GitError> {
        if !files.iter().any(|file| {
            [&file.old_mode, &file.new_mode]
                .iter()
                .any(|mode| *mode == "120000")
        }) {
            return Ok(Vec::new());
        }
        let (before, after) = tokio::try_join!(self.links(parent), self.links(commit))?;
        let is_new = |path: &&String| {
            escapes(path, &after)
                && !(before.get(*path) == after.get(*path) && escapes(path, &before))
        };
        Ok(after.keys().filter(is_new).cloned().collect())
    }

    async fn occurring(
        &self,
        commit: &Sha,
        texts: Vec<&[u8]>,
    ) -> Result<HashSet<Vec<u8>>, GitError> {
        if texts.is_empty() {
            return Ok(HashSet::new());
        }
        let search = self.git("grep").args([
            "--text",
            "--fixed-strings",
            "--only-matching",
            "-h",
            "-f",
            "-",
            commit.as_str(),
        ]);
        let output = search
            .input(texts.join(&b'\n'))
            .run_accepting(&[0, 1])
            .await?
            .stdout;
        // Where two overlap, git prints one.
        Ok(texts
            .into_iter()
            .filter(|text| memchr::memmem::find(&output, text).is_some())
            .map(Into::into)
            .collect())
    }

    async fn links(&self, commit: &Sha) -> Result<HashMap<String, String>, GitError> {
        let listing = self
            .git("ls-tree")
            .args(["-r", "-l", "-z", commit.as_str()])
            .run()
            .await?;
        let listing = distinct(&listing);
        let links = listing.split('\0').filter_map(|entry| {
            let (object, path) = entry.strip_prefix("120000 blob ")?.split_once('\t')?;
            let (id, size) = object.split_once(' ')?;
            Some((
                id,
                size.trim()
                    .parse::<u64>()
                    .ok()
                    .filter(|size| *size <= MAX_TARGET)? as usize,
                path,
            ))
        });
        let links: Vec<_> = links.collect();
        let ids: String = links.iter().map(|(id, ..)| format!("{id}\n")).collect();
        let output = self
            .git("cat-file")
            .arg("--batch=")
            .input(ids)
            .run()
            .await?;
        // Each target has a line feed before it and after it.
        let mut rest = &output[..];
        let mut take = |size: usize| {
            Some(distinct(
                rest.split_off(..size + 2)?
                    .get(1..=size)
                    .unwrap_or_default(),
            ))
        };
        links
            .into_iter()
            .map(|(_, size, path)| Some((path.into(), take(size)?)))
            .collect::<Option<_>>()
            .ok_or(GitError::Unreadable("cat-file"))
    }
}

/// Text in which different names stay different, whatever their bytes.
fn distinct(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .map(|chunk| {
            format!(
                "{}{}",
                chunk.valid().replace('\\', r"\\"),
                chunk.invalid().escape_ascii()
            )
        })
        .collect()
}

/// `owners` has the file of each section.
fn scan(patch: &Path, owners: &[usize], scanner: &Scanner) -> io::Result<BTreeSet<Found>> {
    let mut patch = BufReader::with_capacity(64 << 10, File::open(patch)?);
    let (mut found, mut owners, mut owner) = (BTreeSet::new(), owners.iter().copied(), 0);
    let (mut added, mut piece) = (Vec::new(), Vec::new());
    let (mut starts_a_line, mut in_a_hunk, mut is_added) = (true, false, false);
    loop {
        piece.clear();
        let length = (&mut patch)
            .take(BLOCK as u64)
            .read_until(b'\n', &mut piece)?;
        if length == 0 || starts_a_line && piece.starts_with(b"diff --git ") {
            note(&mut found, owner, &std::mem::take(&mut added), scanner);
            (owner, in_a_hunk) = (owners.next().unwrap_or(owner), false);
        }
        if length == 0 {
            return Ok(found);
        }
        if starts_a_line {
            in_a_hunk |= piece.starts_with(b"@@ ");
            // A key's first line may be old and its body new, so lines around an addition count too.
            is_added = in_a_hunk && matches!(piece[0], b'+' | b' ');
        }
        if is_added {
            added.extend(&piece[usize::from(starts_a_line)..]);
        }
        if added.len() >= BLOCK {
            note(&mut found, owner, &added, scanner);
            added.drain(..added.len() - LONGEST);
        }
        starts_a_line = piece.ends_with(b"\n");
    }
}

fn note(found: &mut BTreeSet<Found>, file: usize, text: &[u8], scanner: &Scanner) {
    for hit in scanner.find(text) {
        // A key's first line says little, so each of its lines must be in the repository already.
        let lines = text[hit.bytes]
            .split(|byte| byte.is_ascii_whitespace())
            .filter(|line| !line.is_empty());
        let room = (MAX_LOOKED_UP + 1).saturating_sub(found.len());
        found.extend(lines.take(room).map(|line| (file, hit.what, line.into())));
    }
}
