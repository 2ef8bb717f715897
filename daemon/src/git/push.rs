//! Pushes a commit to a branch, and tells the remote's refusal from a failure to reach it.

use std::process::Output;

use super::{
    error::{GitError, one_line},
    private_dir::PrivateGitDir,
    remote::Remote,
};
use crate::domain::ids::Sha;

/// Keeps a local repository from running its hooks or collecting garbage. Git does not pass our
/// settings on to the receiving side.
const LOCAL_RECEIVE_PACK: &str =
    "--receive-pack=git -c core.hooksPath=/dev/null -c receive.autogc=false receive-pack";

impl Remote {
    /// Moves `branch` to `commit` if the branch is at `onto`. With no `onto`, creates the branch.
    ///
    /// The inner error is the remote's refusal, in words for the operator.
    pub async fn push(
        &self,
        from: &PrivateGitDir,
        branch: &str,
        commit: &Sha,
        onto: Option<&Sha>,
    ) -> Result<Result<(), String>, GitError> {
        // An empty lease requires that the branch does not exist.
        let lease = onto.map_or("", Sha::as_str);
        let mut git = from
            .git("push")
            .arg("--porcelain")
            .arg(format!("--force-with-lease=refs/heads/{branch}:{lease}"));
        if let Self::Local(_) = self {
            git = git.arg(LOCAL_RECEIVE_PACK);
        }

        let pushed = self
            .add_to(git)
            .arg(format!("{commit}:refs/heads/{branch}"))
            .run_accepting(&[0, 1])
            .await;
        let output = match pushed {
            Ok(output) => output,
            Err(GitError::Failed { message, .. }) if message.contains("returned error: 403") => {
                return Ok(Err(message));
            }
            Err(error) => return Err(error),
        };

        if let Some(refusal) = refusal(&output, branch, onto) {
            return Ok(Err(refusal));
        }
        if !output.status.success() {
            return Err(GitError::Failed {
                verb: "push",
                status: output.status.code(),
                message: one_line(&output.stderr),
            });
        }
        Ok(Ok(()))
    }
}

/// Returns the reason that the branch was rejected, if git's report says that it was.
fn refusal(output: &Output, branch: &str, onto: Option<&Sha>) -> Option<String> {
    let report = String::from_utf8_lossy(&output.stdout);
    let rejection = report
        .lines()
        .find(|line| line.starts_with('!') && line.contains("rejected]"))?;

    let broke_the_lease = rejection.contains("(stale info)");
    if broke_the_lease {
        return Some(match onto {
            Some(_) => format!("the branch {branch} has moved"),
            None => format!("the branch {branch} exists, and is not Cordon's"),
        });
    }

    let summary = rejection.rsplit('\t').next().unwrap_or_default();
    Some(format!("{summary} {}", one_line(&output.stderr)))
}
