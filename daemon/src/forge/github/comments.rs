//! Reads the comments on a pull request's code, and a repository's latest comments.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::{
        facts::{Comment, LineComment, Thread},
        policy::command,
    },
    forge::{
        error::Result,
        repository::Repository,
        rest::{
            client::Client,
            issues::{FoundComment, ListedComment},
            json::text,
            paging::list,
        },
    },
};

/// Lists those of the repository's hundred latest comments that may be commands.
///
/// The address never changes, so its ETag holds.
pub async fn latest(client: &Client, repo: &Repository) -> Result<Vec<(u64, Comment)>> {
    let mut url = client.repo_url(repo, "issues/comments");
    url.set_query(Some("sort=updated&direction=desc&per_page=100"));
    let reply = client.get_cut_down(url, keep_commands).await?;
    // The repository has turned issues off.
    if reply.is_missing() {
        return Ok(Vec::new());
    }

    let listed = reply.json::<Vec<ListedComment>>()?.into_iter();
    Ok(listed.filter_map(ListedComment::with_its_number).collect())
}

fn keep_commands(comments: &mut Value) {
    if let Some(comments) = comments.as_array_mut() {
        comments.retain(|comment| command::kind_of(text(&comment["body"])).is_some());
    }
}

/// Lists every comment on a pull request's code.
pub async fn on_lines(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<Vec<FoundLineComment>> {
    list(
        client,
        client.repo_url(repo, &format!("pulls/{number}/comments")),
    )
    .await
}

/// A comment on a line, in a reply.
#[derive(Deserialize)]
pub struct FoundLineComment {
    #[serde(flatten)]
    pub comment: FoundComment,
    /// The first comment of the thread, unless this is that comment.
    in_reply_to_id: Option<u64>,
    path: String,
    /// It is null once a push has changed the line.
    line: Option<u64>,
    original_line: Option<u64>,
}

impl From<FoundLineComment> for LineComment {
    fn from(found: FoundLineComment) -> Self {
        Self {
            thread: Thread {
                id: found.in_reply_to_id.unwrap_or(found.comment.id),
                path: found.path,
                line: found.line.or(found.original_line),
                is_on_the_old_side: false,
            },
            comment: found.comment.into(),
            review: Default::default(),
        }
    }
}
