//! Applies a patch to a tree. Git works on an index, and writes no file of any work tree.

use super::{error::GitError, private_dir::PrivateGitDir};
use crate::domain::ids::Sha;

/// The most bytes that git may write into one file. A small patch can describe a huge one.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// How a patch is read.
#[derive(Clone, Copy)]
pub enum Applying {
    AsWritten,
    /// The numbers in the head of a hunk are not believed, since models miscount lines.
    Recounting,
    /// What the patch does is undone.
    InReverse,
}

impl PrivateGitDir {
    /// Returns the tree that `onto`, a tree or a commit, becomes with `patch`.
    pub async fn apply_patch(
        &self,
        patch: Vec<u8>,
        onto: &Sha,
        applying: Applying,
    ) -> Result<Sha, GitError> {
        let index = self.directory.join("proposed-index");
        let git = |verb| self.git(verb).index_file(&index);
        git("read-tree").arg(onto.as_str()).run().await?;

        let option = match applying {
            Applying::AsWritten => None,
            Applying::Recounting => Some("--recount"),
            Applying::InReverse => Some("--reverse"),
        };
        git("apply")
            .args(["--cached", "--whitespace=nowarn"])
            .args(option)
            .arg("-")
            .limited_input(patch, MAX_FILE_BYTES)
            .run()
            .await?;
        git("write-tree").sha().await
    }
}
