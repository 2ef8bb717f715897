//! Reaches the repository at the forge through git, and asks it about its refs.

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{command::Git, error::GitError};
use crate::domain::{ids::Sha, plan::Branches};

/// The length of an object id in a repository that uses SHA-256.
const SHA256_DIGITS: usize = 64;

/// A repository that git can fetch from and push to.
#[derive(Clone, Debug)]
pub enum Remote {
    /// A repository on a forge. The token never appears in the URL or in git's arguments.
    Http { url: Url, token: SecretString },
    /// A repository on this host, which may be bare.
    Local(PathBuf),
}

impl Remote {
    /// Returns the commit at the tip of `branch`, or `None` if there is no such branch.
    pub async fn tip(&self, branch: &str) -> Result<Option<Sha>, GitError> {
        let wanted = format!("refs/heads/{branch}");
        let listing = self.list_refs(&wanted).await?;

        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        let Some((id, _)) = refs.find(|(_, name)| *name == wanted) else {
            return Ok(None);
        };
        let tip = Sha::try_from(id.to_owned()).map_err(|_| GitError::Unreadable("ls-remote"))?;
        Ok(Some(tip))
    }

    /// Returns every branch with its tip.
    pub async fn branches(&self) -> Result<Branches, GitError> {
        let git = Git::new(Path::new("/dev/null"), "ls-remote").arg("--heads");
        parse_branches(&self.add_to(git).run().await?)
    }

    /// Returns the branch that `HEAD` names.
    ///
    /// The answer is `None` if `HEAD` has no commit, and `Some(None)` if it is detached.
    pub async fn head(&self) -> Result<Option<Option<String>>, GitError> {
        let listing = self.list_refs("HEAD").await?;

        let has_sha256_id =
            |line: &str| line.find('\t') == Some(SHA256_DIGITS) && !line.starts_with("ref:");
        if listing.lines().any(has_sha256_id) {
            return Err(GitError::Sha256);
        }

        let Some(head) = listing.lines().find_map(|line| line.strip_suffix("\tHEAD")) else {
            return Ok(None);
        };
        let branch = head.strip_prefix("ref: refs/heads/").map(Into::into);
        Ok(Some(branch))
    }

    /// Returns the commit that a revision such as `main~2` names in a local repository.
    ///
    /// The answer is `None` if the revision names no commit, or if the repository is not local.
    pub async fn resolve(&self, revision: &str) -> Result<Option<Sha>, GitError> {
        let Self::Local(path) = self else {
            return Ok(None);
        };
        let dot_git = path.join(".git");
        let git_dir = if dot_git.exists() { &dot_git } else { path };

        let resolved = Git::new(git_dir, "rev-parse")
            .args(["--verify", "--quiet", "--end-of-options"])
            .arg(format!("{revision}^{{commit}}"))
            .sha()
            .await;
        match resolved {
            Ok(commit) => Ok(Some(commit)),
            Err(GitError::Failed { .. } | GitError::Unreadable(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Encodes a token as the credential of an `Authorization: Basic` header. Keep it secret too.
    pub fn basic_credential(token: &SecretString) -> String {
        BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()))
    }

    /// Adds this remote to a command's arguments, and its credential to the command's environment.
    pub(super) fn add_to(&self, git: Git) -> Git {
        match self {
            Self::Local(path) => git.arg(path),
            Self::Http { url, token } => {
                let credential = Self::basic_credential(token);
                let header = format!("Authorization: Basic {credential}");
                git.setting(format!("http.{url}.extraHeader"), header)
                    .masking(credential.into())
                    .masking(token.clone())
                    .arg(url.as_str())
            }
        }
    }

    /// Returns a line for each ref that matches: its target, a tab and its name.
    async fn list_refs(&self, pattern: &str) -> Result<String, GitError> {
        let git = Git::new(Path::new("/dev/null"), "ls-remote").arg("--symref");
        let listing = self.add_to(git).arg(pattern).run().await?;
        Ok(String::from_utf8_lossy(&listing).into_owned())
    }
}

/// Picks the branches out of what `ls-remote` printed.
pub(super) fn parse_branches(listing: &[u8]) -> Result<Branches, GitError> {
    let listing = String::from_utf8_lossy(listing);
    let found = listing
        .lines()
        .filter_map(|line| line.split_once("\trefs/heads/"));

    let parse = |(id, name): (&str, &str)| Some((name.to_owned(), id.to_owned().try_into().ok()?));
    let branches: Option<_> = found.map(parse).collect();
    branches.ok_or(GitError::Unreadable("ls-remote"))
}
