//! Reads the threads of comments on a pull request's code from Gitea.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::facts::LineComment,
    forge::{
        error::Result,
        repository::Repository,
        rest::{client::Client, issues::FoundComment, paging::list, pulls},
    },
};

/// Lists the comments whose threads are not resolved. This takes a request for each review.
pub async fn unresolved(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<Vec<LineComment>> {
    let mut comments = Vec::new();
    let mut resolved = HashSet::new();

    for review in pulls::reviews(client, repo, number).await? {
        let path = format!("pulls/{number}/reviews/{}/comments", review.comment.id);
        let found: Vec<FoundLineComment> = list(client, client.repo_url(repo, &path)).await?;

        for found in found {
            if found.resolver.is_some() {
                resolved.insert(found.thread.clone());
            }
            let comment = LineComment {
                path: found.thread.path.clone(),
                line: found.thread.line(),
                comment: found.comment.into(),
                review: review.comment.body.clone(),
            };
            comments.push((found.thread, comment));
        }
    }

    comments.retain(|(thread, _)| !resolved.contains(thread));
    Ok(comments.into_iter().map(|(_, comment)| comment).collect())
}

#[derive(Deserialize)]
struct FoundLineComment {
    #[serde(flatten)]
    comment: FoundComment,
    #[serde(flatten)]
    thread: Thread,
    /// Who resolved the thread. Only the thread's first comment has this.
    resolver: Option<Value>,
}

/// What the comments of one thread have in common. Gitea gives a thread no id.
#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
struct Thread {
    commit_id: Option<String>,
    path: String,
    /// A line of the new file, or 0.
    position: u64,
    /// A line of the old file, or 0.
    original_position: u64,
}

impl Thread {
    fn line(&self) -> Option<u64> {
        let lines = [self.position, self.original_position];
        lines.into_iter().find(|line| *line > 0)
    }
}
