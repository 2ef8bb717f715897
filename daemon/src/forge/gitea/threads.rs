//! Reads the threads of comments on a pull request's code from Gitea, and replies in them.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    domain::{
        facts::{Comment, LineComment, PeerReview, Thread},
        plan::thread_replied_in,
    },
    forge::{
        error::Result,
        repository::Repository,
        rest::{client::Client, issues::FoundComment, paging::list, pulls},
    },
};

/// Lists the comments whose threads are not resolved.
pub async fn unresolved(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<Vec<LineComment>> {
    let reviews = pulls::reviews(client, repo, number).await?;
    let mut found = of_reviews(client, repo, number, &reviews).await?;

    let resolved = found.iter().filter(|(it, _)| it.resolver.is_some());
    let resolved: HashSet<_> = resolved.map(|(it, _)| it.place.clone()).collect();
    found.retain(|(it, _)| !resolved.contains(&it.place));
    Ok(in_threads(found))
}

/// Lists the comments of `reviews`, each with its review. This takes a request for each review.
pub async fn of_reviews<'a>(
    client: &Client,
    repo: &Repository,
    number: u64,
    reviews: &'a [PeerReview],
) -> Result<Vec<(FoundLineComment, &'a PeerReview)>> {
    let mut comments = Vec::new();
    for review in reviews {
        let path = format!("pulls/{number}/reviews/{}/comments", review.comment.id);
        let found: Vec<FoundLineComment> = list(client, client.repo_url(repo, &path)).await?;
        comments.extend(found.into_iter().map(|found| (found, review)));
    }

    // A reply that came after a push has another commit, and maybe another line, than its thread.
    let places = comments.iter().map(|(it, _)| (it.comment.id, &it.place));
    let places: HashMap<_, _> = places.map(|(id, place)| (id, place.clone())).collect();
    for (found, _) in &mut comments {
        let thread = found.comment.body.as_deref().and_then(thread_replied_in);
        if let Some(place) = thread.and_then(|id| places.get(&id)) {
            found.place = place.clone();
        }
    }
    Ok(comments)
}

/// Sorts comments by age, and gives each the thread of the first comment in its place.
pub fn in_threads(mut found: Vec<(FoundLineComment, &PeerReview)>) -> Vec<LineComment> {
    found.sort_by_key(|(found, _)| found.comment.id);

    let mut first_ids = HashMap::new();
    let convert = |(found, review): (FoundLineComment, &PeerReview)| {
        let place = found.place;
        let lines = [place.position, place.original_position];
        let comment: Comment = found.comment.into();

        // Gitea files a reply under the review that began the thread, whoever has written it.
        let own_review = Some(&review.comment).filter(|it| it.author == comment.author);
        LineComment {
            thread: Thread {
                id: *first_ids.entry(place.clone()).or_insert(comment.id),
                line: lines.into_iter().find(|line| *line > 0),
                is_on_the_old_side: place.position == 0,
                path: place.path,
            },
            review: own_review.map(|it| it.body.clone()).unwrap_or_default(),
            comment,
        }
    };
    found.into_iter().map(convert).collect()
}

/// Returns the fields of a review that replies in `thread`.
///
/// The API has no replies. But Gitea shows all comments on one line as one conversation.
pub fn reply_fields(thread: &Thread, body: &str) -> Value {
    let side = if thread.is_on_the_old_side {
        "old_position"
    } else {
        "new_position"
    };
    let comment = json!({ "path": thread.path, side: thread.line, "body": body });
    json!({ "event": "COMMENT", "comments": [comment] })
}

/// A comment on a line, in a reply.
#[derive(Deserialize)]
pub struct FoundLineComment {
    #[serde(flatten)]
    pub comment: FoundComment,
    #[serde(flatten)]
    place: Place,
    /// Who resolved the thread. Only the thread's first comment has this.
    resolver: Option<Value>,
}

/// What the comments of one thread have in common. Gitea gives a thread no id.
#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
struct Place {
    commit_id: Option<String>,
    path: String,
    /// A line of the new file, or 0.
    position: u64,
    /// A line of the old file, or 0.
    original_position: u64,
}
