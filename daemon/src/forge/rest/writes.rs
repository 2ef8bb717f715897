//! Makes each write of a plan, and finds it again after a crash or a lost reply.

use async_trait::async_trait;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    client::Client,
    issues::{self, FoundComment},
    name_lists::{NameList, add_names},
    paging::list,
    reply::Reply,
    statuses,
    writer::Writer,
};
use crate::{
    domain::{
        facts::Thread,
        ids::{Sha, Subject},
        plan::{Action, InlineComment, Receipt, STATUS_CONTEXT, STICKY_MARKER, marker_of},
    },
    forge::{
        branch,
        error::{Error, Result},
        repository::Repository,
        traits::Forge,
    },
    git::PrivateGitDir,
};

const LABEL_COLOUR: &str = "f9a825";
const DRAFT_OPTION: &str = "draft option";

/// The parts of a write that differ between forges. [`find`] and [`apply`] do the rest.
#[async_trait]
pub trait RestForge: Forge {
    /// Returns the client that reads.
    fn reader(&self) -> &Client;

    /// Returns the sender of writes, for a repository that [`Forge::authorize`] has prepared.
    fn writer<'a>(&self, repo: &'a Repository) -> Writer<'a>;

    /// Returns the id of the user whom the forge shows as the author of Cordon's writes.
    async fn own_id(&self) -> Result<i64>;

    /// Changes the fields of a new pull request so that the pull request opens as a draft.
    fn mark_as_draft(&self, pull: &mut NewPull);

    /// Returns the fields of a review's comment on one line of the new code.
    fn inline_comment_fields(&self, comment: &InlineComment) -> Value;

    /// Returns the path and the fields of the request that adds a comment to a review thread.
    fn reply_request(&self, number: u64, thread: &Thread, body: &str) -> (String, Value);

    /// Lists every comment on a pull request's code.
    async fn all_line_comments(&self, repo: &Repository, number: u64) -> Result<Vec<FoundComment>>;

    /// Returns the path below which the forge has the comments on lines of code.
    fn line_comments_path(&self) -> &'static str;
}

/// The fields of a request that opens a pull request.
#[derive(Clone)]
pub struct NewPull {
    head: String,
    base: String,
    body: String,
    pub title: String,
    pub draft: bool,
}

/// Looks for a write that may have been made, and returns its receipt if it was.
pub async fn find(
    forge: &dyn RestForge,
    repo: &Repository,
    action: &Action,
) -> Result<Option<Receipt>> {
    match action {
        Action::Push { branch, commit, .. } => branch::find(repo, branch, commit).await,
        Action::OpenPullRequest { head, draft, .. } => find_pull(forge, repo, head, *draft).await,
        Action::Comment { number, body } | Action::StickyComment { number, body } => {
            find_comment(forge, repo, *number, marker_of(body)).await
        }
        Action::InlineComments { number, body, .. } => {
            let found = find_marked(forge, repo, &reviews_path(*number), marker_of(body)).await?;
            Ok(found.map(review_receipt))
        }
        Action::Reply { number, body, .. } => {
            let comments = forge.all_line_comments(repo, *number).await?;
            let found = latest_marked(forge, comments, marker_of(body)).await?;
            Ok(found.map(comment_receipt))
        }
        Action::SetStatus {
            commit,
            passing,
            description,
        } => {
            let statuses = statuses::latest(forge.reader(), repo, commit).await?;
            let is_set = statuses.iter().any(|status| {
                status["context"] == STATUS_CONTEXT && status["description"] == **description
            });
            Ok(is_set.then(|| status_receipt(commit, *passing)))
        }
        Action::CloseIssue { number } => {
            let issue = issues::get(forge.reader(), repo, *number).await?;
            let is_closed = issue.is_none_or(|issue| !issue.open);
            Ok(is_closed.then(|| issue_receipt(forge, "closed", *number)))
        }
        // Making one of these again changes nothing.
        Action::AddLabels { .. }
        | Action::RequestReviews { .. }
        | Action::ReopenIssue { .. }
        | Action::React { .. } => Ok(None),
    }
}

/// Makes a write, and does not retry it. `objects` holds the plan's commit.
pub async fn apply(
    forge: &dyn RestForge,
    repo: &Repository,
    action: &Action,
    objects: &PrivateGitDir,
) -> Result<Receipt> {
    let writer = &forge.writer(repo);

    match action {
        Action::Push {
            branch,
            commit,
            onto,
            ..
        } => branch::push(repo, branch, commit, onto.as_ref(), objects).await,
        Action::OpenPullRequest {
            head,
            base,
            title,
            body,
            draft,
        } => {
            let pull = NewPull {
                head: head.clone(),
                base: base.clone(),
                body: body.clone(),
                title: title.clone(),
                draft: false,
            };
            if *draft {
                open_draft(forge, writer, &pull).await
            } else {
                Ok(pull_receipt(
                    forge,
                    post_pull(writer, &pull).await?.accepted()?,
                ))
            }
        }
        Action::AddLabels { number, labels } => {
            add_names(writer, *number, NameList::Labels, labels).await
        }
        Action::RequestReviews { number, reviewers } => {
            add_names(writer, *number, NameList::Reviewers, reviewers).await
        }
        Action::Comment { number, body } => post_comment(writer, *number, body).await,
        Action::StickyComment { number, body } => {
            put_sticky_comment(forge, writer, *number, body).await
        }
        Action::InlineComments {
            number,
            commit,
            body,
            comments,
        } => {
            let comments = comments.iter().map(|one| forge.inline_comment_fields(one));
            post_review(writer, *number, commit, body, comments.collect()).await
        }
        Action::Reply {
            number,
            thread,
            body,
        } => {
            let (path, fields) = forge.reply_request(*number, thread, body);
            Ok(comment_receipt(
                writer.post(&path, &fields).await?.accepted()?,
            ))
        }
        Action::React {
            comment,
            is_on_a_line,
            reaction,
        } => {
            let comments = if *is_on_a_line {
                forge.line_comments_path()
            } else {
                "issues/comments"
            };
            let path = format!("{comments}/{comment}/reactions");
            let reply = writer.post(&path, &json!({ "content": reaction })).await?;
            reply.accepted::<Value>()?;
            Ok(Receipt::of(format!("reaction to comment {comment}")))
        }
        Action::SetStatus {
            commit,
            passing,
            description,
        } => set_status(writer, commit, *passing, description).await,
        Action::CloseIssue { number } => {
            let fields = json!({ "state": "closed", "state_reason": "completed" });
            edit_issue(writer, *number, &fields).await?;
            Ok(issue_receipt(forge, "closed", *number))
        }
        Action::ReopenIssue { number } => {
            edit_issue(writer, *number, &json!({ "state": "open" })).await?;
            Ok(issue_receipt(forge, "reopened", *number))
        }
    }
}

/// Creates a label in the writer's repository. `meaning` becomes the label's description.
pub async fn create_label(writer: &Writer<'_>, name: &str, meaning: &str) -> Result<()> {
    let fields = json!({ "name": name, "color": LABEL_COLOUR, "description": meaning });

    writer.post("labels", &fields).await?.accepted::<Value>()?;
    Ok(())
}

/// The fields of a pull request that show whether Cordon opened it, and that its receipt needs.
#[derive(Deserialize)]
pub struct OpenedPull {
    number: u64,
    html_url: Option<String>,
    #[serde(default)]
    head: Value,
    draft: Option<bool>,
}

impl OpenedPull {
    /// Returns whether the pull request's head is this branch of the repository itself.
    pub fn is_from(&self, repo: &Repository, branch: &str) -> bool {
        self.head["ref"] == branch && self.head["repo"]["id"].as_u64() == repo.id
    }
}

async fn find_pull(
    forge: &dyn RestForge,
    repo: &Repository,
    head: &str,
    wants_a_draft: bool,
) -> Result<Option<Receipt>> {
    let (owner, _) = repo.name.split_once('/').unwrap_or_default();
    let mut url = forge.reader().repo_url(repo, "pulls");
    url.query_pairs_mut()
        .append_pair("head", &format!("{owner}:{head}"))
        .append_pair("state", "all");
    let pulls: Vec<OpenedPull> = list(forge.reader(), url).await?;

    // A forge may ignore the filter, and a fork can have a branch of the same name.
    let Some(pull) = pulls.into_iter().find(|pull| pull.is_from(repo, head)) else {
        return Ok(None);
    };

    let lacks_the_draft = wants_a_draft && pull.draft == Some(false);
    let mut receipt = pull_receipt(forge, pull);
    if lacks_the_draft {
        receipt = receipt.without(DRAFT_OPTION, "the pull request is not a draft");
    }
    Ok(Some(receipt))
}

async fn find_comment(
    forge: &dyn RestForge,
    repo: &Repository,
    number: u64,
    marker: &str,
) -> Result<Option<Receipt>> {
    match find_marked(forge, repo, &comments_path(number), marker).await {
        // A deleted issue has no list of comments, and waiting would not bring the list back.
        Err(Error::Unusable(_)) if issues::get(forge.reader(), repo, number).await?.is_none() => {
            Ok(None)
        }
        found => Ok(found?.map(comment_receipt)),
    }
}

/// Finds Cordon's latest comment or review at `path` whose marker starts with `marker`.
async fn find_marked(
    forge: &dyn RestForge,
    repo: &Repository,
    path: &str,
    marker: &str,
) -> Result<Option<FoundComment>> {
    let url = forge.reader().repo_url(repo, path);
    latest_marked(forge, list(forge.reader(), url).await?, marker).await
}

async fn latest_marked(
    forge: &dyn RestForge,
    comments: Vec<FoundComment>,
    marker: &str,
) -> Result<Option<FoundComment>> {
    let own_id = forge.own_id().await?;

    // Anyone can copy a marker, so the author counts too.
    Ok(comments.into_iter().rfind(|comment| {
        let author_id = comment.user.as_ref().and_then(|user| user.id);
        let body = comment.body.as_deref().unwrap_or_default();
        author_id == Some(own_id) && marker_of(body).starts_with(marker)
    }))
}

/// Opens `pull` as a draft, or as it is if the forge takes it only in that form.
async fn open_draft(forge: &dyn RestForge, writer: &Writer<'_>, pull: &NewPull) -> Result<Receipt> {
    let mut draft = pull.clone();
    forge.mark_as_draft(&mut draft);
    let reply = post_pull(writer, &draft).await?;
    if reply.status != StatusCode::UNPROCESSABLE_ENTITY {
        return Ok(pull_receipt(forge, reply.accepted()?));
    }

    // No field says that drafts are the cause. Any other cause refuses the second request too.
    let opened = post_pull(writer, pull).await?.accepted()?;
    Ok(pull_receipt(forge, opened).without(DRAFT_OPTION, &reply.complaint()))
}

async fn post_pull(writer: &Writer<'_>, pull: &NewPull) -> Result<Reply> {
    let fields = json!({
        "head": pull.head,
        "base": pull.base,
        "title": pull.title,
        "body": pull.body,
        "draft": pull.draft,
    });

    writer.post("pulls", &fields).await
}

async fn post_comment(writer: &Writer<'_>, number: u64, body: &str) -> Result<Receipt> {
    let fields = json!({ "body": body });
    let reply = writer.post(&comments_path(number), &fields).await?;

    Ok(comment_receipt(reply.accepted()?))
}

/// Replaces the text of Cordon's sticky comment, or posts the comment if there is none.
async fn put_sticky_comment(
    forge: &dyn RestForge,
    writer: &Writer<'_>,
    number: u64,
    body: &str,
) -> Result<Receipt> {
    let earlier = find_marked(forge, writer.repo, &comments_path(number), STICKY_MARKER).await?;

    if let Some(earlier) = earlier {
        let path = format!("issues/comments/{}", earlier.id);
        let reply = writer.patch(&path, &json!({ "body": body })).await?;

        // The comment may have been deleted since it was listed.
        if reply.status != StatusCode::NOT_FOUND {
            return Ok(comment_receipt(reply.accepted()?));
        }
    }
    post_comment(writer, number, body).await
}

async fn post_review(
    writer: &Writer<'_>,
    number: u64,
    commit: &Sha,
    body: &str,
    comments: Vec<Value>,
) -> Result<Receipt> {
    let fields = json!({
        "commit_id": commit,
        "event": "COMMENT",
        "body": body,
        "comments": comments,
    });
    let reply = writer.post(&reviews_path(number), &fields).await?;

    Ok(review_receipt(reply.accepted()?))
}

async fn set_status(
    writer: &Writer<'_>,
    commit: &Sha,
    passing: bool,
    description: &str,
) -> Result<Receipt> {
    let path = format!("statuses/{commit}");
    let fields = json!({
        "state": status_state(passing),
        "context": STATUS_CONTEXT,
        "description": description,
    });
    writer.post(&path, &fields).await?.accepted::<Value>()?;

    Ok(status_receipt(commit, passing))
}

async fn edit_issue(writer: &Writer<'_>, number: u64, fields: &Value) -> Result<()> {
    let path = format!("issues/{number}");

    writer.patch(&path, fields).await?.accepted::<Value>()?;
    Ok(())
}

fn comments_path(number: u64) -> String {
    format!("issues/{number}/comments")
}

fn reviews_path(number: u64) -> String {
    format!("pulls/{number}/reviews")
}

fn status_state(passing: bool) -> &'static str {
    if passing { "success" } else { "failure" }
}

/// Returns the receipt of the write that opened `pull`.
pub fn pull_receipt(forge: &dyn RestForge, pull: OpenedPull) -> Receipt {
    let link = match pull.html_url {
        Some(url) => url,
        None => forge.reference(Subject::Pull(pull.number)),
    };

    Receipt {
        pull_request: Some(pull.number),
        ..Receipt::of(format!("pull request {link}"))
    }
}

fn issue_receipt(forge: &dyn RestForge, verb: &str, number: u64) -> Receipt {
    let issue = forge.reference(Subject::Issue(number));
    Receipt::of(format!("{verb} {issue}"))
}

fn comment_receipt(comment: FoundComment) -> Receipt {
    let url = comment.html_url.unwrap_or_default();
    Receipt::of(format!("comment {url}"))
}

fn review_receipt(review: FoundComment) -> Receipt {
    let url = review.html_url.unwrap_or_default();
    Receipt::of(format!("inline comments {url}"))
}

fn status_receipt(commit: &Sha, passing: bool) -> Receipt {
    let state = status_state(passing);
    Receipt::of(format!("status {STATUS_CONTEXT} of {commit:.10}: {state}"))
}
