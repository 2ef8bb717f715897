//! Reads the files of a change, and makes commits that have only some of them.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{
    error::GitError,
    private_dir::{NOBODY, PrivateGitDir, commit_text},
};
use crate::domain::{ids::Sha, proof::FileChange};

/// A larger file is read as if it had no lines.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// The same goes for the files after this many bytes in all.
const MAX_TOTAL_BYTES: u64 = 64 << 20;
const NO_FILE: &str = "000000";
const SUBMODULE: &str = "160000";

/// One path that differs between two commits.
pub struct Difference {
    pub path: Vec<u8>,
    before: Entry,
    after: Entry,
}

/// What a commit has at a path.
struct Entry {
    mode: String,
    object: String,
}

impl Entry {
    /// Returns true if there is content to read. A submodule only names a commit.
    fn is_a_blob(&self) -> bool {
        self.mode != NO_FILE && self.mode != SUBMODULE
    }
}

impl PrivateGitDir {
    /// Returns each path that `commit` changes in `base`. A rename gives two paths.
    pub async fn differences(&self, base: &Sha, commit: &Sha) -> Result<Vec<Difference>, GitError> {
        let listing = self
            .git("diff-tree")
            .args(["-r", "-z", "--no-renames", base.as_str(), commit.as_str()])
            .run()
            .await?;

        let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
        let differences = fields.chunks_exact(2).map(|pair| parse(pair[0], pair[1]));
        differences
            .collect::<Option<_>>()
            .ok_or(GitError::Unreadable("diff-tree"))
    }

    /// Returns the text of each changed file, before and after.
    pub async fn texts(&self, differences: &[Difference]) -> Result<Vec<FileChange>, GitError> {
        let entries = differences.iter().flat_map(|it| [&it.before, &it.after]);
        let blobs = self.small_blobs(entries).await?;
        let text = |entry: &Entry| {
            let text = blobs.get(&entry.object).cloned().unwrap_or_default();
            (entry.mode != NO_FILE).then_some(text)
        };
        let is_unread = |entry: &Entry| entry.is_a_blob() && !blobs.contains_key(&entry.object);

        let files = differences.iter().map(|difference| FileChange {
            path: String::from_utf8_lossy(&difference.path).into(),
            before: text(&difference.before),
            after: text(&difference.after),
            is_too_large: is_unread(&difference.before) || is_unread(&difference.after),
        });
        Ok(files.collect())
    }

    /// Makes a commit on top of `base` that has only these `differences`.
    pub async fn commit_only(
        &self,
        base: &Sha,
        differences: &[&Difference],
    ) -> Result<Sha, GitError> {
        let mut changes = Vec::new();
        for Difference { path, after, .. } in differences {
            changes.extend(format!("{} {}\t", after.mode, after.object).bytes());
            changes.extend(path);
            changes.push(0);
        }

        self.git("read-tree").arg(base.as_str()).run().await?;
        self.git("update-index")
            .args(["--replace", "-z", "--index-info"])
            .input(changes)
            .run()
            .await?;
        let tree = self.git("write-tree").sha().await?;

        let message = "A part of the change";
        let text = commit_text(&tree, &[base], NOBODY, NOBODY, Timestamp::now(), message);
        self.commit(&text, None).await
    }

    /// Returns the text of each file that is not too large, by its object's id. A binary has none.
    async fn small_blobs(
        &self,
        entries: impl Iterator<Item = &Entry>,
    ) -> Result<HashMap<String, String>, GitError> {
        let ids: String = entries.map(|entry| format!("{}\n", entry.object)).collect();
        let listing = self.git("cat-file").arg("--batch-check").input(ids);
        let listing = String::from_utf8_lossy(&listing.run().await?).into_owned();

        let mut wanted = Vec::new();
        let mut total = 0;
        for header in listing.lines() {
            if let Some((id, size)) = header.split_once(" blob ")
                && let Ok(size) = size.parse::<u64>()
                && size <= MAX_FILE_BYTES
                && total + size <= MAX_TOTAL_BYTES
            {
                total += size;
                wanted.push((id, size as usize));
            }
        }

        // With an empty format, git prints a line feed before each object and one after it.
        let ids: String = wanted.iter().map(|(id, _)| format!("{id}\n")).collect();
        let contents = self.git("cat-file").arg("--batch=").input(ids);
        let contents = contents.max_output(2 * MAX_TOTAL_BYTES).run().await?;

        let mut blobs = HashMap::new();
        let mut start = 1;
        for (id, size) in wanted {
            let bytes = contents.get(start..start + size);
            let bytes = bytes.ok_or(GitError::Unreadable("cat-file"))?;
            let text = if bytes.contains(&0) { &[] } else { bytes };
            blobs.insert(id.to_owned(), String::from_utf8_lossy(text).into());
            start += size + 2;
        }
        Ok(blobs)
    }
}

/// Reads `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS`, which git prints before each path.
fn parse(header: &[u8], path: &[u8]) -> Option<Difference> {
    let header = str::from_utf8(header).ok()?.strip_prefix(':')?;
    let fields: Vec<_> = header.split(' ').collect();
    let [old_mode, new_mode, old_id, new_id, _] = fields[..] else {
        return None;
    };

    let entry = |mode: &str, object: &str| Entry {
        mode: mode.into(),
        object: object.into(),
    };
    Some(Difference {
        path: path.into(),
        before: entry(old_mode, old_id),
        after: entry(new_mode, new_id),
    })
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::git::git_dir::create_bare;

    /// Returns the one file that differs between two commits, whose files are given as commands
    /// of `git fast-import`.
    async fn change(before: &str, after: &str) -> FileChange {
        let directory = TempDir::new().unwrap();
        create_bare(directory.path()).unwrap();
        let git = PrivateGitDir {
            directory: directory.path().into(),
        };

        let mut commits = Vec::new();
        for (branch, files) in [("refs/heads/before", before), ("refs/heads/after", after)] {
            let commit = format!("commit {branch}\ncommitter {NOBODY} 0 +0000\ndata 0\n{files}\n");
            let import = git.git("fast-import").arg("--quiet").input(commit);
            import.run().await.unwrap();
            commits.push(git.git("rev-parse").arg(branch).sha().await.unwrap());
        }

        let differences = git.differences(&commits[0], &commits[1]).await.unwrap();
        let mut files = git.texts(&differences).await.unwrap();
        assert_eq!(files.len(), 1);
        files.remove(0)
    }

    fn file_of(bytes: usize) -> String {
        let text = "x".repeat(bytes);
        format!("M 100644 inline tests/test_app.py\ndata {bytes}\n{text}")
    }

    fn submodule_at(digit: &str) -> String {
        format!("M 160000 {} tests/test_app.py", digit.repeat(40))
    }

    #[tokio::test]
    async fn a_changed_submodule_is_not_too_large_to_read() {
        let moved = change(&submodule_at("a"), &submodule_at("b")).await;
        assert!(!moved.is_too_large);

        let in_place_of_a_file = change(&file_of(1), &submodule_at("b")).await;
        assert!(!in_place_of_a_file.is_too_large);
        assert_eq!(in_place_of_a_file.before.as_deref(), Some("x"));
    }

    #[tokio::test]
    async fn a_file_is_too_large_to_read_past_4_mib() {
        assert!(!change(&file_of(1), &file_of(4 << 20)).await.is_too_large);
        assert!(
            change(&file_of(1), &file_of((4 << 20) + 1))
                .await
                .is_too_large
        );
    }
}
