//! A forge whose issues and pull requests are in memory, on top of a local repository.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    domain::{
        facts::{
            Access, CheckDetails, Checks, Comment, FailedCheck, History, Issue, Labelling,
            LineComment, PeerReview, Pull,
        },
        ids::{ForgeId, Sha},
        plan::{Action, Receipt},
    },
    forge::{Error, Forge, Repository, Result, Tracker, uploads::Uploads},
    git::PrivateGitDir,
};

/// Only the login `writer` has write access to this forge.
pub struct FakeForge {
    pub local: Arc<dyn Forge>,
    pub state: Mutex<ForgeState>,
}

/// What a test puts on the forge.
#[derive(Default)]
pub struct ForgeState {
    pub issues: BTreeMap<u64, (Issue, Labelling)>,
    pub pulls: BTreeMap<u64, Pull>,
    /// Lists leave this number out, as they can while their pages shift.
    pub unlisted: Option<u64>,
    /// The history of this issue cannot be read.
    pub broken: Option<u64>,
    pub questions_about_access: usize,
    pub discussions_read: usize,
}

impl FakeForge {
    /// Locks and returns what is on the forge.
    pub fn state(&self) -> MutexGuard<'_, ForgeState> {
        self.state.lock().unwrap()
    }
}

#[async_trait]
impl Forge for FakeForge {
    fn id(&self) -> ForgeId {
        self.local.id()
    }

    async fn describe(&self) -> Result<Repository> {
        self.local.describe().await
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        Some(self)
    }

    async fn find(&self, _: &Repository, _: &Action) -> Result<Option<Receipt>> {
        Ok(None)
    }

    async fn apply(&self, _: &Repository, _: &Action, _: &PrivateGitDir) -> Result<Receipt> {
        Err(Error::Refused("this forge takes no writes".into()))
    }
}

impl Uploads for FakeForge {}

#[async_trait]
impl Tracker for FakeForge {
    async fn labelled(&self, _: &Repository, label: &str) -> Result<Vec<Issue>> {
        let state = self.state();
        let issues = state.issues.values().map(|(issue, _)| issue.clone());
        let is_listed =
            |issue: &Issue| issue.has_label(label) && Some(issue.number) != state.unlisted;
        Ok(issues.filter(is_listed).collect())
    }

    async fn labels(&self, _: &Repository) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn create_label(&self, _: &Repository, _: &str, _: &str) -> Result<()> {
        Err(Error::Refused("this forge takes no writes".into()))
    }

    async fn issue(&self, _: &Repository, number: u64) -> Result<Option<Issue>> {
        Ok(self
            .state()
            .issues
            .get(&number)
            .map(|(issue, _)| issue.clone()))
    }

    async fn labelling(&self, _: &Repository, number: u64, _: &str) -> Result<Option<Labelling>> {
        Ok(self
            .state()
            .issues
            .get(&number)
            .map(|(_, labelling)| labelling.clone()))
    }

    async fn history(&self, _: &Repository, number: u64) -> Result<History> {
        if self.state().broken == Some(number) {
            return Err(Error::unavailable("the forge answered 502"));
        }
        Ok(History {
            edits_complete: true,
            ..History::default()
        })
    }

    async fn open_pulls(&self, _: &Repository) -> Result<Vec<Pull>> {
        Ok(self.state().pulls.values().cloned().collect())
    }

    async fn pull(&self, _: &Repository, number: u64) -> Result<Option<Pull>> {
        Ok(self.state().pulls.get(&number).cloned())
    }

    async fn discussion(&self, _: &Repository, _: u64) -> Result<Vec<Comment>> {
        self.state().discussions_read += 1;
        Ok(Vec::new())
    }

    async fn access(&self, _: &Repository, login: &str) -> Result<Access> {
        self.state().questions_about_access += 1;
        Ok(Access::known(login == "writer"))
    }

    async fn reopened(&self, _: &Repository, _: u64) -> Result<Option<Timestamp>> {
        Ok(None)
    }

    async fn reviews(&self, _: &Repository, _: u64) -> Result<Vec<PeerReview>> {
        Ok(Vec::new())
    }

    async fn latest_comments(&self, _: &Repository, _: Timestamp) -> Result<Vec<(u64, Comment)>> {
        Ok(Vec::new())
    }

    async fn changed_paths(&self, _: &Repository, _: u64) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    async fn line_comments(
        &self,
        _: &Repository,
        _: u64,
        _: &[PeerReview],
    ) -> Result<Vec<LineComment>> {
        Ok(Vec::new())
    }

    async fn details(&self, _: &Repository, _: &Sha, _: &FailedCheck) -> CheckDetails {
        CheckDetails::default()
    }

    async fn unresolved(&self, _: &Repository, _: u64) -> Result<Vec<LineComment>> {
        Ok(Vec::new())
    }

    async fn checks(&self, _: &Repository, _: &Sha) -> Result<Checks> {
        Ok(Checks::default())
    }
}
