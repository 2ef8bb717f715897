//! Finds the symbolic links that a commit makes lead out of its tree.

use std::collections::HashMap;

use super::{error::GitError, private_dir::PrivateGitDir};
use crate::domain::{ids::Sha, plan::ChangedFile, policy::paths::escapes};

/// The mode that git gives a symbolic link.
const LINK_MODE: &str = "120000";
/// The longest target that a link can have.
const MAX_TARGET_BYTES: usize = 4096;

/// A link as `git ls-tree -l` lists it.
struct LinkEntry<'a> {
    /// The id of the blob that holds the link's target.
    id: &'a str,
    target_bytes: usize,
    path: &'a str,
}

impl PrivateGitDir {
    /// Lists the links that lead out of `commit`'s tree, unless they did so in `parent` already,
    /// with the same target.
    ///
    /// `files` is what [`Self::diff`] gave for the two commits.
    pub async fn new_escapes(
        &self,
        parent: &Sha,
        commit: &Sha,
        files: &[ChangedFile],
    ) -> Result<Vec<String>, GitError> {
        let changes_a_link = files
            .iter()
            .any(|file| file.old_mode == LINK_MODE || file.new_mode == LINK_MODE);
        if !changes_a_link {
            return Ok(Vec::new());
        }

        // All links are read, since a changed link can make an unchanged one lead elsewhere.
        let (before, after) = tokio::try_join!(self.links(parent), self.links(commit))?;
        let escaped_already =
            |path: &str| before.get(path) == after.get(path) && escapes(path, &before);
        let new = after
            .keys()
            .filter(|path| escapes(path, &after) && !escaped_already(path));
        Ok(new.cloned().collect())
    }

    /// Returns the target of each link in `commit`, by the link's path.
    async fn links(&self, commit: &Sha) -> Result<HashMap<String, String>, GitError> {
        let listing = self
            .git("ls-tree")
            .args(["-r", "-l", "-z", commit.as_str()])
            .run()
            .await?;
        let listing = to_lossless_text(&listing);
        let entries: Vec<_> = listing.split('\0').filter_map(parse_link_entry).collect();

        let ids: String = entries
            .iter()
            .map(|entry| format!("{}\n", entry.id))
            .collect();
        let targets = self
            .git("cat-file")
            .arg("--batch=")
            .input(ids)
            .run()
            .await?;

        let mut links = HashMap::new();
        let mut rest = targets.as_slice();
        for entry in entries {
            // Each target has a line feed before it and after it.
            let framed = rest
                .split_off(..entry.target_bytes + 2)
                .ok_or(GitError::Unreadable("cat-file"))?;
            let target = &framed[1..framed.len() - 1];
            links.insert(entry.path.to_owned(), to_lossless_text(target));
        }
        Ok(links)
    }
}

/// Parses an entry of the form `MODE TYPE ID SIZE\tPATH`, if it is a link that could exist on disk.
fn parse_link_entry(entry: &str) -> Option<LinkEntry<'_>> {
    let entry = entry.strip_prefix(LINK_MODE)?.strip_prefix(" blob ")?;
    let (object, path) = entry.split_once('\t')?;
    let (id, size) = object.split_once(' ')?;

    let target_bytes = size.trim().parse().ok()?;
    if target_bytes > MAX_TARGET_BYTES {
        return None;
    }
    Some(LinkEntry {
        id,
        target_bytes,
        path,
    })
}

/// Escapes the bytes that are not UTF-8, so that different names stay different as text.
fn to_lossless_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += &chunk.valid().replace('\\', r"\\");
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}
