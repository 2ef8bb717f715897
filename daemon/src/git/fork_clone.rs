//! Fetches a fork's commit into a private git directory, which is then called the fork's clone.
//!
//! Nothing of the fork reaches the mirror.

use std::{fs, io};

use bytesize::ByteSize;

use super::{error::GitError, private_dir::PrivateGitDir, remote::Remote};
use crate::domain::ids::Sha;

/// A fork may add this many times more to a checkout than it may add as a pack.
const MAX_EXPANSION: u64 = 10;
/// The most that a fork may add to the list of paths. It allows about 150,000 entries.
const MAX_ADDED_LISTING_BYTES: u64 = 16 << 20;

/// The outcome of fetching a fork's commit.
pub enum Fetched {
    /// The commit is in the fork's clone, and is within all limits.
    Taken,
    /// The forge no longer has the commit.
    Missing,
    /// The commit is past a limit. The text says which limit.
    Rejected(String),
    /// Git cannot take the commit, or cannot read it.
    Unusable(GitError),
}

/// How large a commit's tree is.
struct TreeSize {
    /// The length of the list of paths, as `git ls-tree` prints it.
    listing_bytes: u64,
    /// The size of all files together.
    file_bytes: u64,
}

impl PrivateGitDir {
    /// Fetches a fork's `commit`, checks its objects, and stops if its pack reaches `limit` bytes.
    ///
    /// `trusted` is a commit of the mirror, which the fork's size is measured against.
    pub async fn fetch_fork(
        &self,
        remote: &Remote,
        commit: &Sha,
        trusted: &Sha,
        limit: u64,
    ) -> Result<Fetched, GitError> {
        // The objects stay in one pack, so the limit on a file's size bounds all of them.
        let fetch = self
            .git("fetch")
            .setting("fetch.fsckObjects", "true")
            .setting("fetch.unpackLimit", "1")
            .args(["--quiet", "--no-tags", "--no-write-fetch-head"])
            .args(["--no-auto-gc", "--stdin"]);
        let fetched = remote
            .add_to(fetch)
            .limited_input(format!("{commit}:refs/cordon/head\n"), limit)
            .run()
            .await;

        match fetched {
            Ok(_) => self.check_tree_size(commit, trusted, limit).await,
            Err(error) => self.explain_failed_fetch(error, limit),
        }
    }

    /// Returns the outcome if the fork caused `error`, and otherwise returns the error.
    fn explain_failed_fetch(&self, error: GitError, limit: u64) -> Result<Fetched, GitError> {
        if error.is_missing_commit() {
            return Ok(Fetched::Missing);
        }
        // Git does not say that the limit is what stopped it.
        if self.largest_pack()? >= limit {
            return Ok(too_large("the fork adds", limit));
        }
        if error.says("fsck error") || error.says("Out of memory") {
            return Ok(Fetched::Unusable(error));
        }
        Err(error)
    }

    /// Bounds what a checkout would write, since a few objects can describe a tree of any size.
    async fn check_tree_size(
        &self,
        commit: &Sha,
        trusted: &Sha,
        limit: u64,
    ) -> Result<Fetched, GitError> {
        let base = self.measure(trusted, u64::MAX).await?;
        let max_listing_bytes = base.listing_bytes + MAX_ADDED_LISTING_BYTES;
        let fork = match self.measure(commit, max_listing_bytes).await {
            Ok(size) => size,
            Err(GitError::TooMuchOutput(..)) => {
                return Ok(Fetched::Rejected("the fork adds too many paths".into()));
            }
            Err(error) if error.is_about_the_data() => return Ok(Fetched::Unusable(error)),
            Err(error) => return Err(error),
        };

        let added_bytes = fork.file_bytes.saturating_sub(base.file_bytes);
        let max_added_bytes = limit * MAX_EXPANSION;
        if added_bytes > max_added_bytes {
            return Ok(too_large("checked out, the fork adds", max_added_bytes));
        }
        Ok(Fetched::Taken)
    }

    fn largest_pack(&self) -> io::Result<u64> {
        let mut largest = 0;
        for entry in fs::read_dir(self.directory.join("objects/pack"))? {
            largest = largest.max(entry?.metadata()?.len());
        }
        Ok(largest)
    }

    async fn measure(&self, commit: &Sha, max_listing_bytes: u64) -> Result<TreeSize, GitError> {
        let listing = self
            .git("ls-tree")
            .args(["-r", "-t", "-l", "-z", commit.as_str()])
            .max_output(max_listing_bytes)
            .run()
            .await?;

        let file_bytes = listing
            .split(|&byte| byte == 0)
            .filter_map(file_size)
            .fold(0, u64::saturating_add);
        Ok(TreeSize {
            listing_bytes: listing.len() as u64,
            file_bytes,
        })
    }
}

/// Returns the size in an entry of the form `MODE TYPE ID SIZE PATH`. A directory has none.
fn file_size(entry: &[u8]) -> Option<u64> {
    let entry = String::from_utf8_lossy(entry);
    entry.split_whitespace().nth(3)?.parse().ok()
}

fn too_large(what: &str, limit: u64) -> Fetched {
    let limit = ByteSize(limit);
    Fetched::Rejected(format!("{what} more than {limit}. See `max_fork_size`"))
}
