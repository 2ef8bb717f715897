//! Asks GitHub's GraphQL API for two facts that its REST API lacks: who edited an issue's body,
//! and whether a review's thread is resolved.

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

use crate::{
    domain::facts::{Comment, Edit, LineComment, Person, Thread},
    forge::{
        error::{Error, Result},
        repository::Repository,
        rest::{
            account::Request,
            client::Client,
            json::{items, text},
            people::{BOT_SUFFIX, person_with_login},
            reply::Reply,
        },
    },
};

const MAX_PAGES: usize = 20;

const EDITS_QUERY: &str = "\
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    lastEditedAt editor { __typename login }
    userContentEdits(first: 100, after: $after) {
      nodes { editedAt editor { __typename login } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}";

const THREADS_QUERY: &str = "\
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 50, after: $after) {
      nodes { isResolved path line originalLine
        comments(first: 100) { nodes { databaseId body state author { __typename login } \
          pullRequestReview { body } } } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}";

/// Lists the edits of an issue's body.
///
/// Returns `None` if this server or this token will never say, or if there are too many to read.
pub async fn body_edits(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<Option<Vec<Edit>>> {
    let mut edits = Vec::new();
    let mut cursor = Value::Null;

    for _ in 0..MAX_PAGES {
        let reply = query_page(client, EDITS_QUERY, repo, number, &cursor).await?;
        if reply.status.is_client_error() {
            return Ok(None);
        }

        let answer: Value = reply.json()?;
        let error_type = text(&answer["errors"][0]["type"]);
        if matches!(error_type, "FORBIDDEN" | "INSUFFICIENT_SCOPES") {
            return Ok(None);
        }

        let question = format!("who edited issue {number}");
        let path = ["data", "repository", "issue"];
        let issue = field(&reply, &answer, &path, &question)?;
        // A partial answer could lack the very edit that matters.
        if !answer["errors"][0].is_null() {
            return Err(unanswered(&question, &reply.complaint()));
        }
        let Some(page) = issue.get("userContentEdits") else {
            return Err(unanswered(&question, "the reply has no `userContentEdits`"));
        };

        if !issue["lastEditedAt"].is_null() {
            if !page["nodes"].is_array() {
                return Ok(None);
            }
            edits.push(edit(&issue["editor"], &issue["lastEditedAt"]));
        }
        for node in items(&page["nodes"]) {
            edits.push(edit(&node["editor"], &node["editedAt"]));
        }

        match next_cursor(page) {
            Some(next) => cursor = next,
            None => return Ok(Some(edits)),
        }
    }
    Ok(None)
}

/// Lists the comments on a pull request's code whose threads are not resolved.
pub async fn unresolved(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<Vec<LineComment>> {
    let mut comments = Vec::new();
    let mut cursor = Value::Null;

    for _ in 0..MAX_PAGES {
        let reply = query_page(client, THREADS_QUERY, repo, number, &cursor).await?;
        let answer: Value = reply.json()?;
        let question = format!("which review threads of pull request {number} are open");
        let path = ["data", "repository", "pullRequest", "reviewThreads"];
        let page = field(&reply, &answer, &path, &question)?;
        if !page["nodes"].is_array() {
            return Err(unanswered(
                &question,
                "the reply has no `reviewThreads.nodes`",
            ));
        }

        for thread in items(&page["nodes"]) {
            if thread["isResolved"] != true {
                comments.extend(submitted_comments(thread));
            }
        }

        match next_cursor(page) {
            Some(next) => cursor = next,
            None => return Ok(comments),
        }
    }
    Err(Error::Unusable(format!(
        "pull request {number} has more than 1,000 review threads, which is more than Cordon reads"
    )))
}

/// Asks for one page of a query about an issue or a pull request. The first cursor is null.
async fn query_page(
    client: &Client,
    query: &str,
    repo: &Repository,
    number: u64,
    cursor: &Value,
) -> Result<Reply> {
    let (owner, name) = repo.name.split_once('/').unwrap_or_default();
    let body = json!({
        "query": query,
        "variables": { "owner": owner, "name": name, "number": number, "after": cursor },
    });

    let url = endpoint(&client.account.base);
    let request = Request::json(&Method::POST, &body);
    client.send_following_redirects(url, request).await
}

/// Returns the value at `path` in the answer to a question. GraphQL fails with status 200 too.
fn field<'a>(reply: &Reply, answer: &'a Value, path: &[&str], question: &str) -> Result<&'a Value> {
    let value = path.iter().fold(answer, |value, name| &value[name]);
    if !value.is_null() {
        return Ok(value);
    }

    let fault = format!(
        "the reply has no `{}` ({})",
        path.join("."),
        reply.complaint()
    );
    Err(unanswered(question, &fault))
}

fn unanswered(question: &str, fault: &str) -> Error {
    Error::unavailable(format!(
        "cannot ask GitHub's GraphQL API {question}: {fault}"
    ))
}

/// Returns GraphQL's address. Enterprise Server has it beside `/api/v3`, and not below.
fn endpoint(rest_base: &Url) -> Url {
    let rest_path = rest_base.path().trim_end_matches('/');
    let parent = rest_path.trim_end_matches("/v3");

    let mut url = rest_base.clone();
    url.set_path(&format!("{parent}/graphql"));
    url
}

fn next_cursor(page: &Value) -> Option<Value> {
    let info = &page["pageInfo"];
    let has_next_page = info["hasNextPage"] == true;

    has_next_page.then(|| info["endCursor"].clone())
}

/// Returns a thread's comments, without those that the token's owner has yet to submit.
fn submitted_comments(thread: &Value) -> impl Iterator<Item = LineComment> {
    let submitted = items(&thread["comments"]["nodes"]).filter(|node| node["state"] != "PENDING");

    let id_of = |node: &Value| node["databaseId"].as_u64().unwrap_or_default();
    let place = Thread {
        id: id_of(&thread["comments"]["nodes"][0]),
        path: text(&thread["path"]).into(),
        line: thread["line"].as_u64().or(thread["originalLine"].as_u64()),
        is_on_the_old_side: false,
    };

    submitted.map(move |node| LineComment {
        thread: place.clone(),
        review: text(&node["pullRequestReview"]["body"]).into(),
        comment: Comment {
            id: id_of(node),
            by_a_bot: is_a_bot(&node["author"]),
            author: person(&node["author"]),
            body: text(&node["body"]).into(),
            written_at: Timestamp::MAX,
        },
    })
}

/// Returns an edit. A missing time counts as the latest, which gives a stranger no benefit.
fn edit(editor: &Value, time: &Value) -> Edit {
    Edit {
        by: person(editor),
        at: text(time).parse().unwrap_or(Timestamp::MAX),
    }
}

/// Returns an actor as REST names it. GraphQL omits the suffix that tells an App from a person.
fn person(actor: &Value) -> Person {
    let mut login = actor["login"].as_str()?.to_owned();
    if is_a_bot(actor) {
        login.push_str(BOT_SUFFIX);
    }
    person_with_login(login)
}

fn is_a_bot(actor: &Value) -> bool {
    actor["__typename"] == "Bot"
}

#[cfg(test)]
mod tests {
    use http::Response;

    use super::*;
    use crate::forge::{
        github::account::open_account,
        rest::test_server::{repository, serve},
    };

    /// Returns the page that a query asks for. Only the last of the `total` threads is open.
    fn page_of_threads(question: &Value, total: u64) -> Value {
        let query = text(&question["query"]);
        let (_, arguments) = query.split_once("reviewThreads(first: ").unwrap();
        let page_size: u64 = arguments.split_once(',').unwrap().0.parse().unwrap();
        let after = text(&question["variables"]["after"]).parse().unwrap_or(0);
        let last = total.min(after + page_size);

        let thread = |id: u64| {
            let comments = json!({ "nodes": [{ "databaseId": id }] });
            json!({ "isResolved": id < total, "comments": comments })
        };
        let page = json!({
            "nodes": Vec::from_iter((after + 1..=last).map(thread)),
            "pageInfo": { "hasNextPage": last < total, "endCursor": last.to_string() },
        });
        json!({ "data": { "repository": { "pullRequest": { "reviewThreads": page } } } })
    }

    async fn unresolved_among(total: u64) -> Result<Vec<LineComment>> {
        let client = serve(open_account, move |request| {
            let question = serde_json::from_slice(request.body()).unwrap();
            Response::new(page_of_threads(&question, total).to_string())
        });
        unresolved(&client.await, &repository(), 7).await
    }

    #[tokio::test]
    async fn a_thousand_review_threads_are_read_and_one_more_is_refused() {
        let comments = unresolved_among(1000).await.unwrap();
        let threads: Vec<_> = comments.iter().map(|it| it.thread.id).collect();
        assert_eq!(threads, [1000]);

        let Err(Error::Unusable(why)) = unresolved_among(1001).await else {
            panic!("the pull request was not refused");
        };
        assert!(why.contains("more than 1,000 review threads"), "{why}");
    }
}
