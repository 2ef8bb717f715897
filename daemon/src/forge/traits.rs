//! What the rest of the daemon can ask of any forge.

use async_trait::async_trait;
use jiff::Timestamp;
use secrecy::SecretString;

use super::{
    error::{Error, Result},
    repository::Repository,
    uploads::Uploads,
};
use crate::{
    domain::{
        facts::{
            Access, CheckDetails, Checks, Comment, FailedCheck, History, Issue, Labelling,
            LineComment, PeerReview, Pull,
        },
        ids::{ForgeId, JobId, Sha, Subject},
        plan::{Action, Receipt},
    },
    git::{NamedRef, PrivateGitDir},
};

/// A connection to the forge that holds one configured repository.
#[async_trait]
pub trait Forge: Send + Sync {
    /// Returns the name of this forge. Every repository on one server has the same id.
    fn id(&self) -> ForgeId;

    /// Returns the text that links to an issue or a pull request on this forge, such as `#12`.
    fn reference(&self, subject: Subject) -> String {
        match subject {
            Subject::Issue(number) | Subject::Pull(number) => format!("#{number}"),
        }
    }

    /// Returns the repository as it is now. The other methods take what this returns.
    async fn describe(&self) -> Result<Repository>;

    /// Describes one of the repositories that the config allows as submodules.
    async fn submodule(&self, name: &str) -> Result<Repository> {
        Err(Error::Unusable(format!("{name} is not on this forge")))
    }

    /// Returns the commit at the tip of a branch, if the forge can say so at less cost than git.
    async fn tip(&self, _repo: &Repository, _branch: &str) -> Option<Sha> {
        None
    }

    /// Lists the tags, and the branches whose names start with `stem`, if the forge can do so at
    /// less cost than git.
    async fn refs(&self, _repo: &Repository, _stem: &str) -> Option<Vec<NamedRef>> {
        None
    }

    /// Returns the reader of issues and pull requests, or `None` if the forge has neither.
    fn tracker(&self) -> Option<&dyn Tracker>;

    /// Looks for a write that may have been made, and returns its receipt if it was.
    async fn find(&self, repo: &Repository, action: &Action) -> Result<Option<Receipt>>;

    /// Makes a write, and does not retry it. `objects` holds the plan's commit.
    async fn apply(
        &self,
        repo: &Repository,
        action: &Action,
        objects: &PrivateGitDir,
    ) -> Result<Receipt>;

    /// Gives `repo` a credential for these writes, on a forge whose usual credential only reads.
    ///
    /// `on_a_pull` says that the comments go to a pull request, and not to an issue.
    async fn authorize(
        &self,
        _repo: &mut Repository,
        _job: JobId,
        _actions: &[Action],
        _on_a_pull: bool,
    ) -> Result<()> {
        Ok(())
    }

    /// Revokes the credentials that were minted for one job, or all of them if `job` is `None`.
    async fn revoke(&self, _job: Option<JobId>) -> Result<()> {
        Ok(())
    }

    /// Returns the latest credentials that were minted, including revoked ones.
    fn minted(&self) -> Vec<SecretString> {
        Vec::new()
    }

    /// Returns when the forge's limits allow one more poll. `is_active` says that the repository
    /// has had recent work.
    async fn wait_to_poll(&self, _is_active: bool) {}

    /// Returns since when the forge has left this repository's requests unanswered, if it has.
    fn silent_since(&self) -> Option<Timestamp> {
        None
    }

    /// Returns how many requests the forge's rate limit still allows, if the forge says.
    fn rate_limit_remaining(&self) -> Option<u64> {
        None
    }
}

/// The issues and pull requests of a forge.
#[async_trait]
pub trait Tracker: Uploads + Send + Sync {
    /// Lists the open issues that have this label, by number.
    async fn labelled(&self, repo: &Repository, label: &str) -> Result<Vec<Issue>>;

    /// Lists the names of the labels that the repository's issues can be given.
    async fn labels(&self, repo: &Repository) -> Result<Vec<String>>;

    /// Creates a label. This write is in no plan: only `cordon init` makes it, after asking.
    async fn create_label(&self, repo: &Repository, name: &str, meaning: &str) -> Result<()>;

    /// Returns an issue, or `None` if it was deleted or moved to another repository.
    async fn issue(&self, repo: &Repository, number: u64) -> Result<Option<Issue>>;

    /// Returns who last applied a label and when, or `None` if the forge does not show that yet.
    async fn labelling(
        &self,
        repo: &Repository,
        number: u64,
        label: &str,
    ) -> Result<Option<Labelling>>;

    /// Returns the edits and the comments of an issue.
    async fn history(&self, repo: &Repository, number: u64) -> Result<History>;

    /// Lists the open pull requests, by number.
    async fn open_pulls(&self, repo: &Repository) -> Result<Vec<Pull>>;

    /// Returns a pull request, open or not, or `None` if the forge has none with this number.
    async fn pull(&self, repo: &Repository, number: u64) -> Result<Option<Pull>>;

    /// Lists the comments on an issue or a pull request, oldest first.
    async fn discussion(&self, repo: &Repository, number: u64) -> Result<Vec<Comment>>;

    /// Returns whether a person has write access to the repository.
    async fn access(&self, repo: &Repository, login: &str) -> Result<Access>;

    /// Returns the reason, if there is anybody whose access would be [`Access::Unknown`].
    async fn hidden_access(&self, _repo: &Repository) -> Result<Option<String>> {
        Ok(None)
    }

    /// Returns when an issue was last reopened, if it ever was.
    async fn reopened(&self, repo: &Repository, number: u64) -> Result<Option<Timestamp>>;

    /// Lists the submitted reviews, oldest first. A dismissed request for changes only comments.
    async fn reviews(&self, repo: &Repository, number: u64) -> Result<Vec<PeerReview>>;

    /// Lists the latest comments in all conversations, each with the number of its issue or pull
    /// request. The list may go back beyond `since`, and on a busy repository not as far. It may
    /// leave out the comments that are not commands.
    async fn latest_comments(
        &self,
        repo: &Repository,
        since: Timestamp,
    ) -> Result<Vec<(u64, Comment)>>;

    /// Lists the paths that a pull request changes, or `None` if the forge cannot list them all.
    async fn changed_paths(&self, repo: &Repository, number: u64) -> Result<Option<Vec<String>>>;

    /// Lists the comments that came with these `reviews`, in any thread.
    ///
    /// This costs no rate limit while nothing changes, which [`Self::unresolved`] cannot promise.
    async fn line_comments(
        &self,
        repo: &Repository,
        number: u64,
        reviews: &[PeerReview],
    ) -> Result<Vec<LineComment>>;

    /// Lists the comments on a pull request's code whose threads are not resolved.
    async fn unresolved(&self, repo: &Repository, number: u64) -> Result<Vec<LineComment>>;

    /// Reads the checks of a commit. A cancelled check has not failed, nor has Cordon's own review.
    async fn checks(&self, repo: &Repository, commit: &Sha) -> Result<Checks>;

    /// Reads as much as it can of what the CI has kept of a check that failed on `commit`.
    async fn details(&self, repo: &Repository, commit: &Sha, check: &FailedCheck) -> CheckDetails;
}
