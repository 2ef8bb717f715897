//! The repository at the forge, as git reaches it.

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{
    PrivateGitDir,
    command::{Git, GitError, sentence},
};
use crate::domain::ids::Sha;

#[derive(Clone, Debug)]
pub enum Remote {
    Http { url: Url, token: SecretString },
    Local(PathBuf),
}

impl Remote {
    /// The commit at the tip of `branch`, if there is such a branch.
    pub async fn tip(&self, branch: &str) -> Result<Option<Sha>, GitError> {
        let name = format!("refs/heads/{branch}");
        let listing = self.list(&name).await?;
        let found = listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .find(|(_, found)| *found == name);
        found
            .map(|(sha, _)| {
                sha.to_owned()
                    .try_into()
                    .map_err(|_| GitError::Unreadable("ls-remote"))
            })
            .transpose()
    }

    /// What `HEAD` names: `None` if it has no commit, `Some(None)` if it is detached.
    pub async fn head(&self) -> Result<Option<Option<String>>, GitError> {
        let listing = self.list("HEAD").await?;
        let head = listing.lines().find_map(|line| line.strip_suffix("\tHEAD"));
        if listing
            .lines()
            .any(|line| line.find('\t') == Some(64) && !line.starts_with("ref:"))
        {
            return Err(GitError::Sha256);
        }
        Ok(head.map(|head| head.strip_prefix("ref: refs/heads/").map(Into::into)))
    }

    /// The commit that a revision such as `main~2` names in a local repository.
    pub async fn resolve(&self, revision: &str) -> Result<Option<Sha>, GitError> {
        let Self::Local(path) = self else {
            return Ok(None);
        };
        let directory = Some(path.join(".git"))
            .filter(|inner| inner.exists())
            .unwrap_or(path.clone());
        let git =
            Git::new(&directory, "rev-parse").args(["--verify", "--quiet", "--end-of-options"]);
        match git.arg(format!("{revision}^{{commit}}")).sha().await {
            Err(GitError::Failed { .. } | GitError::Unreadable(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Moves `branch` if it is at `onto`, or without that creates it. The inner error is the remote's refusal.
    pub async fn push(
        &self,
        from: &PrivateGitDir,
        branch: &str,
        commit: &Sha,
        onto: Option<&Sha>,
    ) -> Result<Result<(), String>, GitError> {
        let mut git = from.git("push").arg("--porcelain").arg(format!(
            "--force-with-lease=refs/heads/{branch}:{}",
            onto.map_or("", Sha::as_str)
        ));
        if let Self::Local(_) = self {
            // Git does not pass our settings on to the receiving side.
            git = git
                .arg("--receive-pack=git -c core.hooksPath=/dev/null -c receive.autogc=false receive-pack");
        }
        let pushed = self
            .address(git)
            .arg(format!("{commit}:refs/heads/{branch}"))
            .run_accepting(&[0, 1])
            .await;
        let output = match pushed {
            Err(GitError::Failed { message, .. }) if message.contains("returned error: 403") => {
                return Ok(Err(message));
            }
            other => other?,
        };
        let report = String::from_utf8_lossy(&output.stdout);
        let message = sentence(&output.stderr);
        match report
            .lines()
            .find(|line| line.starts_with('!') && line.contains("rejected]"))
        {
            Some(line) if line.contains("(stale info)") && onto.is_some() => {
                Ok(Err(format!("the branch {branch} has moved")))
            }
            Some(line) if line.contains("(stale info)") => Ok(Err(format!(
                "the branch {branch} exists, and is not Cordon's"
            ))),
            Some(line) => Ok(Err(format!(
                "{} {message}",
                line.rsplit('\t').next().unwrap_or_default()
            ))),
            None if output.status.success() => Ok(Ok(())),
            None => Err(GitError::Failed {
                verb: "push",
                status: output.status.code(),
                message,
            }),
        }
    }

    /// Adds this remote to a command's arguments, and its credential to the command's environment.
    pub(super) fn address(&self, git: Git) -> Git {
        match self {
            Self::Local(path) => git.arg(path),
            Self::Http { url, token } => {
                let basic = Self::basic(token);
                git.setting(
                    format!("http.{url}.extraHeader"),
                    format!("Authorization: Basic {basic}"),
                )
                .masking(basic.into())
                .masking(token.clone())
                .arg(url.as_str())
            }
        }
    }

    /// The credential of an `Authorization: Basic` header.
    pub fn basic(token: &SecretString) -> String {
        BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()))
    }

    async fn list(&self, pattern: &str) -> Result<String, GitError> {
        let git = Git::new(Path::new("/dev/null"), "ls-remote").arg("--symref");
        Ok(String::from_utf8_lossy(&self.address(git).arg(pattern).run().await?).into_owned())
    }
}
