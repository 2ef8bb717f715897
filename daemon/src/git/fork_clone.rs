//! Takes a fork's commit into a private git directory. Nothing of it reaches the mirror.

use std::{fs, io};

use bytesize::ByteSize;

use super::{PrivateGitDir, Remote, command::GitError};
use crate::domain::ids::Sha;

/// How many times its size in a pack a fork may add to a checkout.
const EXPANSION: u64 = 10;
/// Of what a fork adds to the list of paths: about 150,000 entries.
const MAX_ADDED_LISTING: u64 = 16 << 20;

pub enum Fetched {
    Taken,
    /// The forge no longer has the commit.
    Missing,
    /// The commit is past a limit. The text says which limit.
    Rejected(String),
    /// Git cannot take the commit, or cannot read it.
    Unusable(GitError),
}

impl PrivateGitDir {
    /// `trusted` is a commit of the mirror, which the fork's size is measured against.
    pub async fn fetch_untrusted(
        &self,
        remote: &Remote,
        commit: &Sha,
        trusted: &Sha,
        limit: u64,
    ) -> Result<Fetched, GitError> {
        let fetch = self
            .git("fetch")
            .setting("fetch.fsckObjects", "true")
            .setting("fetch.unpackLimit", "1");
        let fetch = fetch.args([
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--stdin",
        ]);
        let too_large = |what: &str, limit| {
            Fetched::Rejected(format!(
                "{what} more than {}. See `max_fork_size`",
                ByteSize(limit)
            ))
        };
        match remote
            .address(fetch)
            .limited_input(format!("{commit}:refs/cordon/head\n"), limit)
            .run()
            .await
        {
            Err(error) if error.is_missing_commit() => return Ok(Fetched::Missing),
            // Git does not say that the limit is what stopped it.
            Err(_) if self.largest_pack()? >= limit => {
                return Ok(too_large("the fork adds", limit));
            }
            Err(error) if error.says("fsck error") || error.says("Out of memory") => {
                return Ok(Fetched::Unusable(error));
            }
            other => other?,
        };

        // A few objects can describe a tree of any size.
        let (listing, bytes) = self.measure(trusted, u64::MAX).await?;
        match self.measure(commit, listing + MAX_ADDED_LISTING).await {
            Err(GitError::TooMuchOutput(_)) => {
                Ok(Fetched::Rejected("the fork adds too many paths".into()))
            }
            Err(error) if error.is_about_the_data() => Ok(Fetched::Unusable(error)),
            Ok((_, theirs)) if theirs.saturating_sub(bytes) > limit * EXPANSION => {
                Ok(too_large("checked out, the fork adds", limit * EXPANSION))
            }
            other => other.map(|_| Fetched::Taken),
        }
    }

    fn largest_pack(&self) -> io::Result<u64> {
        fs::read_dir(self.directory.join("objects/pack"))?.try_fold(0, |largest, entry| {
            Ok(entry?.metadata()?.len().max(largest))
        })
    }

    /// The length of a commit's list of paths, and the size of its files.
    async fn measure(&self, commit: &Sha, max_listing: u64) -> Result<(u64, u64), GitError> {
        let list = self
            .git("ls-tree")
            .args(["-r", "-t", "-l", "-z", commit.as_str()]);
        let listing = list.max_output(max_listing).run().await?;
        let size = |entry: &[u8]| {
            String::from_utf8_lossy(entry)
                .split_whitespace()
                .nth(3)?
                .parse()
                .ok()
        };
        Ok((
            listing.len() as u64,
            listing
                .split(|&byte| byte == 0)
                .filter_map(size)
                .fold(0, u64::saturating_add),
        ))
    }
}
