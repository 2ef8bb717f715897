//! Reads particular places of a commit and of its diff: those that findings name, the notes for agents, and the template.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{
        BufRead, BufReader, Read, Seek, SeekFrom, {self},
    },
    ops::Range,
    path::Path,
};

use super::{PrivateGitDir, command::GitError};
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
const MAX_FILE: u64 = 4 << 20;
const CONTEXT: u32 = 2;
const MAX_LINE: usize = 300;

impl PrivateGitDir {
    /// Fills in each finding's `code` and `in_diff`. `patch` is the file that `files` describe.
    pub async fn place(
        &self,
        findings: &mut [Finding],
        commit: &Sha,
        files: &[ChangedFile],
        patch: &Path,
    ) -> Result<(), GitError> {
        let mut by_path: BTreeMap<String, Vec<(u32, &mut Finding)>> = BTreeMap::new();
        for finding in findings.iter_mut().take(MAX_PLACED) {
            if let (Some(path), Some(line)) = (&finding.path, finding.line) {
                by_path
                    .entry(path.raw().into())
                    .or_default()
                    .push((line, finding));
            }
        }
        for (path, findings) in by_path {
            let (patch, part) = (
                patch.to_owned(),
                files
                    .iter()
                    .find(|file| file.path == path)
                    .map(|file| file.patch.clone()),
            );
            let hunks =
                blocking(move || part.map_or(Ok(Vec::new()), |part| hunks(&patch, part))).await?;
            let text = self.text_of(commit, &path).await?;
            for (line, finding) in findings {
                finding.in_diff = hunks.iter().any(|hunk| hunk.contains(&line));
                finding.code = excerpt(&text, line);
            }
        }
        Ok(())
    }

    /// The longer of the commit's AGENTS.md and CLAUDE.md. The other is often just a link to it.
    pub async fn notes_for_agents(&self, commit: &Sha) -> Result<Option<String>, GitError> {
        let notes = tokio::try_join!(
            self.text_of(commit, "AGENTS.md"),
            self.text_of(commit, "CLAUDE.md")
        )?;
        Ok([notes.1, notes.0]
            .into_iter()
            .max_by_key(String::len)
            .filter(|notes| !notes.is_empty()))
    }

    /// The template for pull requests, from where the forges look for it.
    pub async fn template(&self, commit: &Sha) -> Result<Option<String>, GitError> {
        const HOMES: [&str; 5] = [".forgejo/", ".gitea/", ".github/", "", "docs/"];
        let list = self
            .git("ls-tree")
            .args(["-z", "--name-only", commit.as_str()])
            .args(HOMES.map(|home| if home.is_empty() { "." } else { home }));
        let listing = list.run().await?;
        let paths = String::from_utf8_lossy(&listing);
        let found = HOMES.iter().find_map(|home| {
            let is_it = |path: &&str| {
                ["", ".md", ".txt"].iter().any(|ending| {
                    path.eq_ignore_ascii_case(&format!("{home}pull_request_template{ending}"))
                })
            };
            paths.split('\0').rfind(is_it)
        });
        let Some(path) = found else { return Ok(None) };
        Ok(Some(self.text_of(commit, path).await?).filter(|text| !text.trim().is_empty()))
    }

    /// Empty if the commit has no such text file. The path is the worker's, and is only ever looked up in the commit.
    async fn text_of(&self, commit: &Sha, path: &str) -> Result<String, GitError> {
        match self
            .git("cat-file")
            .arg("blob")
            .arg(format!("{commit}:{path}"))
            .max_output(MAX_FILE)
            .run()
            .await
        {
            Ok(bytes) if !bytes.contains(&0) => Ok(String::from_utf8_lossy(&bytes).into()),
            Ok(_) | Err(GitError::Failed { .. } | GitError::TooMuchOutput(_)) => Ok(String::new()),
            Err(error) => Err(error),
        }
    }
}

/// The lines of the new file that each hunk shows.
fn hunks(patch: &Path, part: Range<u64>) -> io::Result<Vec<Range<u32>>> {
    let mut file = File::open(patch)?;
    file.seek(SeekFrom::Start(part.start))?;
    let mut hunks = Vec::new();
    for line in BufReader::new(file.take((part.end - part.start).min(MAX_FILE))).split(b'\n') {
        hunks.extend(line?.strip_prefix(b"@@ ").and_then(|header| {
            let header = String::from_utf8_lossy(header);
            let new = header.split(' ').nth(1)?.strip_prefix('+')?;
            let (start, count) = new.split_once(',').unwrap_or((new, "1"));
            let start: u32 = start.parse().ok()?;
            Some(start..start.saturating_add(count.parse().ok()?))
        }));
    }
    Ok(hunks)
}

fn excerpt(text: &str, line: u32) -> Option<Excerpt> {
    let first_line = line.saturating_sub(CONTEXT).max(1);
    let before = (line - first_line) as usize;
    let lines = text
        .lines()
        .skip(first_line as usize - 1)
        .take(before + 1 + CONTEXT as usize);
    let lines: Vec<_> = lines.map(|line| shorten(line, MAX_LINE)).collect();
    (lines.len() > before).then_some(Excerpt { first_line, lines })
}
