//! Review threads, reactions, and the other routes that a conversation on a pull request needs.

use serde_json::{Value, json};

use super::{
    Pull, PullRef, Repository,
    model::{BOT, user},
    rest::{invalid, not_found},
    server::Answer,
};

impl PullRef<'_> {
    /// Has the user `by` start a review thread on line 2 of `README.md`.
    pub fn thread(&self, by: &str, body: &str, resolved: bool) -> &Self {
        let comment = self.line_comment(by, body);
        let thread = new_thread("README.md".into(), 2.into(), comment, resolved);
        self.change(|pull| pull.threads.push(thread))
    }

    /// Has the user `by` add a comment to a thread. The oldest thread has the index 0.
    pub fn reply(&self, index: usize, by: &str, body: &str) -> &Self {
        let comment = self.line_comment(by, body);
        self.change(|pull| comments_of(&mut pull.threads[index]).push(comment))
    }

    /// Returns the bodies of the daemon's comments in a thread, oldest first.
    pub fn our_replies(&self, index: usize) -> Vec<String> {
        let mut thread = self.get().threads.remove(index);
        let comments = comments_of(&mut thread).iter();
        let ours = comments.filter(|comment| comment["author"]["login"] == BOT);
        ours.map(|it| it["body"].as_str().unwrap().into()).collect()
    }

    /// As on GitHub, even a single comment comes with a review.
    fn line_comment(&self, by: &str, body: &str) -> Value {
        self.review(by, "COMMENTED", "");
        let id = self.issue.github.state().next_id();
        let at = self.issue.get().updated_at.to_string();
        new_comment(id, by, body.into(), "".into(), &at)
    }
}

/// Returns a comment on a line, as GraphQL describes it.
pub(super) fn new_comment(id: u64, by: &str, body: Value, review: Value, at: &str) -> Value {
    json!({
        "databaseId": id,
        "body": body,
        "author": user(by),
        "createdAt": at,
        "pullRequestReview": { "body": review },
    })
}

/// Returns a thread with one comment, as GraphQL describes it.
pub(super) fn new_thread(path: Value, line: Value, comment: Value, resolved: bool) -> Value {
    json!({
        "isResolved": resolved,
        "path": path,
        "line": line,
        "comments": { "nodes": [comment] },
    })
}

fn comments_of(thread: &mut Value) -> &mut Vec<Value> {
    thread["comments"]["nodes"].as_array_mut().unwrap()
}

/// Lists the comments of all threads, as the REST API describes them.
pub(super) fn line_comments(pull: &Pull) -> Vec<Value> {
    let mut listed = Vec::new();
    for thread in &pull.threads {
        let comments = thread["comments"]["nodes"].as_array().unwrap();
        for (index, comment) in comments.iter().enumerate() {
            listed.push(json!({
                "id": comment["databaseId"],
                "in_reply_to_id": (index > 0).then(|| &comments[0]["databaseId"]),
                "user": comment["author"],
                "body": comment["body"],
                "created_at": comment["createdAt"],
                "path": thread["path"],
                "line": thread["line"],
            }));
        }
    }
    listed
}

/// Adds the daemon's `comment` to a thread. As on GitHub, `first` must be the thread's first
/// comment.
pub(super) fn create_reply(pull: &mut Pull, first: &str, comment: Value) -> Answer {
    let id = comment["databaseId"].clone();
    let begins_with_it = |thread: &&mut Value| {
        thread["comments"]["nodes"][0]["databaseId"].as_u64() == first.parse().ok()
    };
    match pull.threads.iter_mut().find(begins_with_it) {
        Some(thread) => comments_of(thread).push(comment),
        None => return not_found(),
    }
    Answer::json(201, json!({ "id": id }))
}

/// Adds the daemon's reaction to a comment that `exists`. A second one of a kind changes nothing.
pub(super) fn react(repo: &mut Repository, id: &str, exists: bool, fields: &Value) -> Answer {
    let content = fields["content"].as_str().unwrap_or_default();
    if !exists {
        return not_found();
    }
    if !["eyes", "confused", "+1", "-1"].contains(&content) {
        return invalid(json!(["The content is invalid"]));
    }

    let reaction = (id.parse().unwrap(), content.to_owned());
    if repo.reactions.contains(&reaction) {
        return Answer::json(200, fields.clone());
    }
    repo.reactions.push(reaction);
    Answer::json(201, fields.clone())
}

/// Lists the comments of all conversations, with the one that was last written first.
pub(super) fn latest_comments(repo: &Repository) -> Vec<Value> {
    let mut all = Vec::new();
    for issue in &repo.issues {
        for comment in &issue.comments {
            let mut listed = comment.json();
            listed["issue_url"] = format!("https://github.test/issues/{}", issue.number).into();
            all.push((comment.updated_at, listed));
        }
    }
    all.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    all.into_iter().map(|(_, listed)| listed).collect()
}
