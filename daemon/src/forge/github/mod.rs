//! GitHub and GitHub Enterprise Server. The requests that other forges take too are in `rest`.

mod account;
mod app;
mod check_runs;
mod comments;
mod connection;
mod events;
mod graphql;
mod refs;
mod uploads;

use std::{sync::Arc, time::Duration};

pub use account::open_account;
use app::{installation::Installation, permissions};
use async_trait::async_trait;
use connection::Connection;
use futures_util::future::join_all;
use http::StatusCode;
use jiff::Timestamp;
use secrecy::SecretString;
use serde_json::{Value, json};

use crate::{
    config::{ForgeApi, Repo},
    domain::{
        facts::{
            Access, CheckDetails, Checks, Comment, FailedCheck, History, Issue, Labelling,
            LineComment, PeerReview, Pull, Thread,
        },
        ids::{ForgeId, JobId, Sha},
        plan::{Action, InlineComment, Receipt},
    },
    forge::{
        error::{Error, Result},
        ledger::Ledger,
        repository::Repository,
        rest::{
            account::Account,
            client::Client,
            issues::{self, FoundComment},
            people::{self, Permission},
            pulls, statuses,
            writer::Writer,
            writes::{self, NewPull, RestForge},
        },
        traits::{Forge, Tracker},
    },
    git::{NamedRef, PrivateGitDir, Remote},
};

/// The forge of one repository on GitHub.
pub struct GitHub {
    main: Connection,
    /// Each submodule has its own connection, since an App's token is for one repository.
    submodules: Vec<Connection>,
    write_interval: Duration,
}

impl GitHub {
    /// Returns the forge of `repo`. If `api` names an App, its tokens are recorded in `ledger`.
    pub fn new(
        account: &Arc<Account>,
        api: &ForgeApi,
        repo: &Repo,
        ledger: &Arc<dyn Ledger>,
    ) -> Self {
        let connect =
            |name: &str, needs| Connection::new(account, &api.identity, name, needs, ledger);
        let submodules = repo.workflow.submodules.iter();

        Self {
            main: connect(&repo.name, permissions::for_workflow(&repo.workflow)),
            submodules: submodules
                .map(|name| connect(name, permissions::for_submodule()))
                .collect(),
            write_interval: api.write_interval,
        }
    }

    fn installations(&self) -> impl Iterator<Item = &Arc<Installation>> {
        let connections = self.submodules.iter().chain([&self.main]);
        connections.filter_map(|connection| connection.installation.as_ref())
    }
}

#[async_trait]
impl Forge for GitHub {
    fn id(&self) -> ForgeId {
        self.reader().account.forge_id()
    }

    async fn describe(&self) -> Result<Repository> {
        self.main.describe().await
    }

    async fn submodule(&self, name: &str) -> Result<Repository> {
        match self.submodules.iter().find(|allowed| allowed.name == name) {
            Some(submodule) => submodule.describe().await,
            None => Err(Error::unlisted_submodule(name)),
        }
    }

    async fn tip(&self, repo: &Repository, branch: &str) -> Option<Sha> {
        refs::tip(self.reader(), repo, branch).await
    }

    async fn refs(&self, repo: &Repository, stem: &str) -> Option<Vec<NamedRef>> {
        refs::list(self.reader(), repo, stem).await
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        Some(self)
    }

    async fn find(&self, repo: &Repository, action: &Action) -> Result<Option<Receipt>> {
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

    async fn authorize(
        &self,
        repo: &mut Repository,
        job: JobId,
        actions: &[Action],
        on_a_pull: bool,
    ) -> Result<()> {
        let Some(installation) = self.main.installation.clone() else {
            return Ok(());
        };
        let Remote::Http { token, .. } = &mut repo.remote else {
            return Ok(());
        };

        // A task of its own records the token even if the publisher is stopped meanwhile.
        let needs = permissions::for_actions(actions, on_a_pull);
        let minting = tokio::spawn(async move { installation.write_token(job, needs).await });
        *token = minting
            .await
            .map_err(|error| Error::unavailable(error.to_string()))??;

        // A new token can be refused for some seconds. The client waits that out, and git does not.
        if actions
            .iter()
            .any(|action| matches!(action, Action::Push { .. }))
        {
            let client = self.main.writing_client(repo);
            let url = client.account.url(&format!("repos/{}", repo.name));
            client.get(url).await?;
        }
        Ok(())
    }

    async fn revoke(&self, job: Option<JobId>) -> Result<()> {
        let revocations = self
            .installations()
            .map(|installation| installation.revoke(job));

        join_all(revocations).await.into_iter().collect()
    }

    fn minted(&self) -> Vec<SecretString> {
        self.installations()
            .flat_map(|installation| installation.recent_tokens())
            .collect()
    }

    async fn wait_to_poll(&self, is_active: bool) {
        self.reader().account.pace.wait_to_poll(is_active).await;
    }

    fn silent_since(&self) -> Option<Timestamp> {
        self.reader().silent_since()
    }

    fn rate_limit_remaining(&self) -> Option<u64> {
        self.reader().account.rate_limit_remaining()
    }
}

#[async_trait]
impl RestForge for GitHub {
    fn reader(&self) -> &Client {
        &self.main.client
    }

    fn writer<'a>(&self, repo: &'a Repository) -> Writer<'a> {
        Writer {
            client: self.main.writing_client(repo),
            repo,
            interval: self.write_interval,
        }
    }

    async fn own_id(&self) -> Result<i64> {
        match &self.main.installation {
            Some(installation) => installation.bot_id(self.reader()).await,
            None => people::own_id(self.reader()).await,
        }
    }

    fn mark_as_draft(&self, pull: &mut NewPull) {
        pull.draft = true;
    }

    fn inline_comment_fields(&self, comment: &InlineComment) -> Value {
        let mut fields = json!({
            "path": comment.path,
            "line": comment.line,
            "side": "RIGHT",
            "body": comment.body,
        });
        if let Some(start) = comment.start_line {
            fields["start_line"] = start.into();
            fields["start_side"] = "RIGHT".into();
        }
        fields
    }

    fn reply_request(&self, number: u64, thread: &Thread, body: &str) -> (String, Value) {
        let path = format!("pulls/{number}/comments/{}/replies", thread.id);
        (path, json!({ "body": body }))
    }

    async fn all_line_comments(&self, repo: &Repository, number: u64) -> Result<Vec<FoundComment>> {
        let found = comments::on_lines(self.reader(), repo, number).await?;
        Ok(found.into_iter().map(|found| found.comment).collect())
    }

    fn line_comments_path(&self) -> &'static str {
        "pulls/comments"
    }
}

#[async_trait]
impl Tracker for GitHub {
    async fn labelled(&self, repo: &Repository, label: &str) -> Result<Vec<Issue>> {
        issues::labelled(self.reader(), repo, label).await
    }

    async fn labels(&self, repo: &Repository) -> Result<Vec<String>> {
        issues::labels(self.reader(), repo).await
    }

    async fn create_label(&self, repo: &Repository, name: &str, meaning: &str) -> Result<()> {
        let mut repo = repo.clone();
        if let Some(installation) = &self.main.installation
            && let Remote::Http { token, .. } = &mut repo.remote
        {
            *token = installation.label_token().await?;
        }

        writes::create_label(&self.writer(&repo), name, meaning).await
    }

    async fn issue(&self, repo: &Repository, number: u64) -> Result<Option<Issue>> {
        issues::get(self.reader(), repo, number).await
    }

    async fn labelling(
        &self,
        repo: &Repository,
        number: u64,
        label: &str,
    ) -> Result<Option<Labelling>> {
        events::labelling(self.reader(), repo, number, label).await
    }

    async fn history(&self, repo: &Repository, number: u64) -> Result<History> {
        let (body_edits, title_edits, comments) = tokio::try_join!(
            graphql::body_edits(self.reader(), repo, number),
            events::title_edits(self.reader(), repo, number),
            issues::discussion(self.reader(), repo, number)
        )?;

        Ok(History {
            edits_complete: body_edits.is_some(),
            edits: [body_edits.unwrap_or_default(), title_edits].concat(),
            changed_at: None,
            comments,
        })
    }

    async fn open_pulls(&self, repo: &Repository) -> Result<Vec<Pull>> {
        pulls::list_open(self.reader(), repo).await
    }

    async fn pull(&self, repo: &Repository, number: u64) -> Result<Option<Pull>> {
        pulls::get(self.reader(), repo, number).await
    }

    async fn discussion(&self, repo: &Repository, number: u64) -> Result<Vec<Comment>> {
        issues::discussion(self.reader(), repo, number).await
    }

    async fn access(&self, repo: &Repository, login: &str) -> Result<Access> {
        let reply = people::ask_permission(self.reader(), repo, login).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(Access::Stranger);
        }

        let Permission { permission } = reply.json()?;
        Ok(Access::known(matches!(&*permission, "admin" | "write")))
    }

    async fn reopened(&self, repo: &Repository, number: u64) -> Result<Option<Timestamp>> {
        events::reopened(self.reader(), repo, number).await
    }

    async fn reviews(&self, repo: &Repository, number: u64) -> Result<Vec<PeerReview>> {
        pulls::reviews(self.reader(), repo, number).await
    }

    async fn latest_comments(
        &self,
        repo: &Repository,
        _: Timestamp,
    ) -> Result<Vec<(u64, Comment)>> {
        comments::latest(self.reader(), repo).await
    }

    async fn changed_paths(&self, repo: &Repository, number: u64) -> Result<Option<Vec<String>>> {
        pulls::changed_paths(self.reader(), repo, number).await
    }

    async fn line_comments(
        &self,
        repo: &Repository,
        number: u64,
        reviews: &[PeerReview],
    ) -> Result<Vec<LineComment>> {
        // Even a single comment comes with a review.
        if reviews.is_empty() {
            return Ok(Vec::new());
        }
        let found = comments::on_lines(self.reader(), repo, number).await?;
        Ok(found.into_iter().map(Into::into).collect())
    }

    async fn details(&self, repo: &Repository, _: &Sha, check: &FailedCheck) -> CheckDetails {
        match check.id {
            Some(id) => check_runs::details(self.reader(), repo, id).await,
            None => CheckDetails::default(),
        }
    }

    async fn unresolved(&self, repo: &Repository, number: u64) -> Result<Vec<LineComment>> {
        graphql::unresolved(self.reader(), repo, number).await
    }

    async fn checks(&self, repo: &Repository, commit: &Sha) -> Result<Checks> {
        let (mut checks, runs) = tokio::try_join!(
            statuses::checks(self.reader(), repo, commit),
            check_runs::checks(self.reader(), repo, commit)
        )?;
        checks.failed.extend(runs.failed);
        checks.unreadable.extend(runs.unreadable);

        // The operator may have granted the permission since the token was minted.
        if !checks.unreadable.is_empty()
            && let Some(installation) = &self.main.installation
        {
            installation.use_new_grants().await?;
        }
        Ok(checks)
    }
}
