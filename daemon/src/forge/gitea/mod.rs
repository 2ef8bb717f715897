//! Gitea and Forgejo. Their API is modelled on GitHub's, so most requests are in `rest`.
//!
//! Most of the differences are silent: the request that GitHub takes succeeds, and does something
//! else.

mod checks;
mod evidence;
mod labels;
mod opened_pull;
mod permissions;
mod reviews;
mod teams;
mod threads;
mod timeline;
mod uploads;

use std::{sync::Arc, time::Duration};

use anyhow::bail;
use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

use crate::{
    config::{ForgeApi, Identity, Repo},
    domain::{
        facts::{
            Access, CheckDetails, Checks, Comment, FailedCheck, History, Issue, Labelling,
            LineComment, PeerReview, Pull, Thread,
        },
        ids::{ForgeId, Sha},
        plan::{Action, InlineComment, Receipt},
    },
    forge::{
        error::{Error, Result},
        repository::Repository,
        rest::{
            account::Account,
            client::Client,
            conventions::{Conventions, Paging},
            credential::PersonalToken,
            description::Description,
            issues::{self, FoundComment, ListedComment},
            pace::Budgets,
            paging::list,
            people, pulls,
            writer::Writer,
            writes::{self, NewPull, RestForge},
        },
        traits::{Forge, Tracker},
    },
    git::PrivateGitDir,
};

const CONVENTIONS: Conventions = Conventions {
    name: "Gitea",
    paging: Paging::Numbered { limit: 50 },
    needed_permissions_header: None,
    review_requests_changes: "REQUEST_CHANGES",
    review_comments: "COMMENT",
    status_state_field: "status",
};

/// Returns a new account at the Gitea whose API starts at `url`. Gitea has no budget for writes.
pub fn open_account(url: &Url) -> anyhow::Result<Account> {
    Account::new(url, &CONVENTIONS, &Budgets::NONE)
}

/// The forge of one repository on Gitea. One token reads and writes.
pub struct Gitea {
    client: Client,
    /// The repository's name, as the config has it.
    name: String,
    /// The repositories that the config allows as submodules.
    submodules: Vec<String>,
    write_interval: Duration,
}

impl Gitea {
    /// Returns the forge of `repo`. Fails if `api` names an App, which only GitHub has.
    pub fn new(account: &Arc<Account>, api: &ForgeApi, repo: &Repo) -> anyhow::Result<Self> {
        let Identity::Token(token) = &api.identity else {
            bail!("Gitea has no Apps. Set `github.token` in place of `github.app`");
        };

        Ok(Self {
            client: Client::new(account, Arc::new(PersonalToken(token.clone()))),
            name: repo.name.clone(),
            submodules: repo.workflow.submodules.clone(),
            write_interval: api.write_interval,
        })
    }

    async fn describe_named(&self, name: &str) -> Result<Repository> {
        let description = Description::fetch(&self.client, name).await?;
        let read_only = description.read_only_reason();

        description.into_repository(&self.client, read_only).await
    }
}

#[async_trait]
impl Forge for Gitea {
    fn id(&self) -> ForgeId {
        self.client.account.forge_id()
    }

    async fn describe(&self) -> Result<Repository> {
        self.describe_named(&self.name).await
    }

    async fn submodule(&self, name: &str) -> Result<Repository> {
        if !self.submodules.iter().any(|allowed| allowed == name) {
            return Err(Error::unlisted_submodule(name));
        }
        self.describe_named(name).await
    }

    fn silent_since(&self) -> Option<Timestamp> {
        self.client.silent_since()
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        Some(self)
    }

    async fn find(&self, repo: &Repository, action: &Action) -> Result<Option<Receipt>> {
        if let Action::OpenPullRequest { head, base, .. } = action {
            let found = opened_pull::find(&self.client, repo, head, base).await?;
            return Ok(found.map(|pull| writes::pull_receipt(self, pull)));
        }
        writes::find(self, repo, action).await
    }

    async fn apply(
        &self,
        repo: &Repository,
        action: &Action,
        objects: &PrivateGitDir,
    ) -> Result<Receipt> {
        writes::apply(self, repo, action, objects).await
    }
}

#[async_trait]
impl RestForge for Gitea {
    fn reader(&self) -> &Client {
        &self.client
    }

    fn writer<'a>(&self, repo: &'a Repository) -> Writer<'a> {
        Writer {
            client: self.client.clone(),
            repo,
            interval: self.write_interval,
        }
    }

    async fn own_id(&self) -> Result<i64> {
        people::own_id(&self.client).await
    }

    /// Gitea ignores the `draft` field, and goes by the title.
    fn mark_as_draft(&self, pull: &mut NewPull) {
        pull.title.insert_str(0, "WIP: ");
    }

    fn inline_comment_fields(&self, comment: &InlineComment) -> Value {
        json!({ "path": comment.path, "new_position": comment.line, "body": comment.body })
    }

    fn reply_request(&self, number: u64, thread: &Thread, body: &str) -> (String, Value) {
        let path = format!("pulls/{number}/reviews");
        (path, threads::reply_fields(thread, body))
    }

    async fn all_line_comments(&self, repo: &Repository, number: u64) -> Result<Vec<FoundComment>> {
        let reviews = pulls::reviews(&self.client, repo, number).await?;
        let found = threads::of_reviews(&self.client, repo, number, &reviews).await?;
        Ok(found.into_iter().map(|(found, _)| found.comment).collect())
    }

    fn line_comments_path(&self) -> &'static str {
        "issues/comments"
    }
}

#[async_trait]
impl Tracker for Gitea {
    async fn labelled(&self, repo: &Repository, label: &str) -> Result<Vec<Issue>> {
        labels::labelled(&self.client, repo, label).await
    }

    async fn labels(&self, repo: &Repository) -> Result<Vec<String>> {
        labels::usable(&self.client, repo).await
    }

    async fn create_label(&self, repo: &Repository, name: &str, meaning: &str) -> Result<()> {
        writes::create_label(&self.writer(repo), name, meaning).await
    }

    async fn issue(&self, repo: &Repository, number: u64) -> Result<Option<Issue>> {
        issues::get(&self.client, repo, number).await
    }

    async fn labelling(
        &self,
        repo: &Repository,
        number: u64,
        label: &str,
    ) -> Result<Option<Labelling>> {
        timeline::labelling(&self.client, repo, number, label).await
    }

    async fn history(&self, repo: &Repository, number: u64) -> Result<History> {
        timeline::history(&self.client, repo, number).await
    }

    async fn open_pulls(&self, repo: &Repository) -> Result<Vec<Pull>> {
        pulls::list_open(&self.client, repo).await
    }

    async fn pull(&self, repo: &Repository, number: u64) -> Result<Option<Pull>> {
        pulls::get(&self.client, repo, number).await
    }

    async fn discussion(&self, repo: &Repository, number: u64) -> Result<Vec<Comment>> {
        issues::discussion(&self.client, repo, number).await
    }

    async fn access(&self, repo: &Repository, login: &str) -> Result<Access> {
        permissions::access(&self.client, repo, login).await
    }

    async fn hidden_access(&self, repo: &Repository) -> Result<Option<String>> {
        permissions::hidden_access(&self.client, repo).await
    }

    async fn reopened(&self, repo: &Repository, number: u64) -> Result<Option<Timestamp>> {
        timeline::reopened(&self.client, repo, number).await
    }

    async fn reviews(&self, repo: &Repository, number: u64) -> Result<Vec<PeerReview>> {
        reviews::standing(&self.client, repo, number).await
    }

    async fn latest_comments(
        &self,
        repo: &Repository,
        since: Timestamp,
    ) -> Result<Vec<(u64, Comment)>> {
        let mut url = self.client.repo_url(repo, "issues/comments");
        url.set_query(Some(&format!("since={since:.0}")));

        let listed = list::<ListedComment>(&self.client, url).await?.into_iter();
        Ok(listed.filter_map(ListedComment::with_its_number).collect())
    }

    async fn changed_paths(&self, repo: &Repository, number: u64) -> Result<Option<Vec<String>>> {
        pulls::changed_paths(&self.client, repo, number).await
    }

    async fn line_comments(
        &self,
        repo: &Repository,
        number: u64,
        reviews: &[PeerReview],
    ) -> Result<Vec<LineComment>> {
        let found = threads::of_reviews(&self.client, repo, number, reviews).await?;
        Ok(threads::in_threads(found))
    }

    async fn details(&self, repo: &Repository, commit: &Sha, check: &FailedCheck) -> CheckDetails {
        checks::details(&self.client, repo, commit, check).await
    }

    async fn unresolved(&self, repo: &Repository, number: u64) -> Result<Vec<LineComment>> {
        threads::unresolved(&self.client, repo, number).await
    }

    async fn checks(&self, repo: &Repository, commit: &Sha) -> Result<Checks> {
        checks::of_commit(&self.client, repo, commit).await
    }
}
