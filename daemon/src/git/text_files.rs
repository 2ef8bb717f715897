//! Reads text files from a commit, such as the notes for agents and the pull request template.

use super::{error::GitError, private_dir::PrivateGitDir};
use crate::domain::ids::Sha;

/// A larger file is treated as missing.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// The directories in which forges look for a template. An earlier one wins.
const TEMPLATE_DIRECTORIES: [&str; 5] = [".forgejo/", ".gitea/", ".github/", "", "docs/"];
const TEMPLATE_EXTENSIONS: [&str; 3] = ["", ".md", ".txt"];

impl PrivateGitDir {
    /// Returns the longer of the commit's `AGENTS.md` and `CLAUDE.md`, if it has either.
    ///
    /// The shorter file often does no more than mention the longer one.
    pub async fn notes_for_agents(&self, commit: &Sha) -> Result<Option<String>, GitError> {
        let (agents_md, claude_md) = tokio::try_join!(
            self.text_behind_links(commit, "AGENTS.md"),
            self.text_behind_links(commit, "CLAUDE.md")
        )?;

        let notes = if claude_md.len() > agents_md.len() {
            claude_md
        } else {
            agents_md
        };
        if notes.is_empty() {
            return Ok(None);
        }
        Ok(Some(notes))
    }

    /// Returns the commit's template for pull requests, unless it is missing or blank.
    pub async fn pull_request_template(&self, commit: &Sha) -> Result<Option<String>, GitError> {
        let pathspecs = TEMPLATE_DIRECTORIES.map(|directory| match directory {
            "" => ".",
            named => named,
        });
        let listing = self
            .git("ls-tree")
            .args(["-z", "--name-only", commit.as_str()])
            .args(pathspecs)
            .run()
            .await?;

        let listing = String::from_utf8_lossy(&listing);
        let found = TEMPLATE_DIRECTORIES.iter().find_map(|directory| {
            let mut paths = listing.split('\0');
            paths.rfind(|path| is_template_in(directory, path))
        });
        let Some(path) = found else {
            return Ok(None);
        };

        let text = self.text_behind_links(commit, path).await?;
        if text.trim().is_empty() {
            return Ok(None);
        }
        Ok(Some(text))
    }

    /// Like [`Self::text_of`], but follows symbolic links. `path` must have no line feed.
    ///
    /// Git resolves each link among the commit's own objects. A link that leads out of the
    /// repository, to nothing or in a circle counts as a missing file.
    async fn text_behind_links(&self, commit: &Sha, path: &str) -> Result<String, GitError> {
        let answer = self
            .git("cat-file")
            .args([
                "--batch-check=%(objecttype) %(objectname)",
                "--follow-symlinks",
            ])
            .input(format!("{commit}:{path}\n"))
            .run()
            .await?;

        match String::from_utf8_lossy(&answer).strip_prefix("blob ") {
            Some(id) => self.text_of_blob(id.trim_end()).await,
            None => Ok(String::new()),
        }
    }

    /// Returns the text of a file, or an empty text if the file is missing, binary or too large.
    ///
    /// `path` may come from a worker. It is only ever looked up in the commit, never on the disk.
    pub(super) async fn text_of(&self, commit: &Sha, path: &str) -> Result<String, GitError> {
        self.text_of_blob(&format!("{commit}:{path}")).await
    }

    async fn text_of_blob(&self, name: &str) -> Result<String, GitError> {
        let content = self
            .git("cat-file")
            .arg("blob")
            .arg(name)
            .max_output(MAX_FILE_BYTES)
            .run()
            .await;
        match content {
            Ok(bytes) if bytes.contains(&0) => Ok(String::new()),
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into()),
            Err(GitError::Failed { .. } | GitError::TooMuchOutput(..)) => Ok(String::new()),
            Err(error) => Err(error),
        }
    }
}

fn is_template_in(directory: &str, path: &str) -> bool {
    TEMPLATE_EXTENSIONS.iter().any(|extension| {
        path.eq_ignore_ascii_case(&format!("{directory}pull_request_template{extension}"))
    })
}
