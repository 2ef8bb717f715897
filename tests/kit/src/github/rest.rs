//! The routes of the REST API, and the two GraphQL queries that Cordon makes.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Comment, Issue, Pull, Repository, State,
    model::{BOT, user},
    pulls::{changed_files, create_review, create_status, request_reviews, threads},
    server::{Answer, Call},
    threads::{create_reply, latest_comments, line_comments, new_comment, react},
};

const MAX_BODY: usize = 65_536;

/// A request for a route within one repository, with what its handler needs.
struct RepoCall<'a> {
    call: &'a Call,
    /// The body, or null if the body is not JSON.
    fields: Value,
    /// The server's scheme, host and port.
    origin: String,
    /// The address of the API.
    base: String,
    /// The address of the route, with the repository named by its id.
    here: String,
    /// The id for whatever the request creates.
    new_id: u64,
    now: Timestamp,
}

impl RepoCall<'_> {
    fn method(&self) -> &str {
        self.call.method.as_str()
    }

    fn page(&self, items: Vec<Value>) -> Answer {
        page(self.call, &self.here, items)
    }

    /// Answers with one page of a list, as a field of an object.
    fn page_within(&self, field: &str, items: Vec<Value>) -> Answer {
        let mut answer = self.page(items);
        let shown: Value = serde_json::from_slice(&answer.body).unwrap();
        answer.body = json!({ field: shown }).to_string().into();
        answer
    }
}

/// Answers a call to the API whose token has been accepted.
pub fn answer(state: &mut State, call: &Call) -> Answer {
    let fields: Value = serde_json::from_slice(&call.body).unwrap_or_default();
    let graphql_path = if state.prefix.is_empty() {
        "/graphql"
    } else {
        "/api/graphql"
    };
    if call.uri.path() == graphql_path && call.method == "POST" {
        return graphql(state, &fields);
    }

    let Some(path) = call.uri.path().strip_prefix(&format!("{}/", state.prefix)) else {
        return not_found();
    };
    let base = format!("{}{}", state.origin, state.prefix);
    let new_id = state.next_id();
    let now = state.tick();

    let segments: Vec<_> = path.split('/').collect();
    let (found, route) = match &segments[..] {
        ["user"] => return Answer::json(200, user(BOT)),
        ["repositories", id, route @ ..] => {
            let has_id = |repo: &Repository| repo.id.to_string() == *id;
            (state.repos.iter().position(has_id), route)
        }
        ["repos", owner, name, route @ ..] => {
            let name = format!("{owner}/{name}");
            let has_name = |repo: &Repository| repo.name.eq_ignore_ascii_case(&name);
            let had_name = |repo: &&Repository| repo.former_name.as_ref() == Some(&name);
            let found = state.repos.iter().position(has_name);
            if found.is_none()
                && let Some(renamed) = state.repos.iter().find(had_name)
            {
                return redirect(call, address(&base, renamed.id, route));
            }
            (found, route)
        }
        _ => return not_found(),
    };
    let Some(index) = found else {
        return not_found();
    };

    let repo = &mut state.repos[index];
    if repo.archived && call.method != "GET" {
        return Answer::error(403, "Repository was archived so is read-only.");
    }

    let request = RepoCall {
        call,
        fields,
        origin: state.origin.clone(),
        here: address(&base, repo.id, route),
        base,
        new_id,
        now,
    };
    repository_route(repo, route, &request)
}

fn graphql(state: &mut State, fields: &Value) -> Answer {
    let variables = &fields["variables"];
    if !fields["query"].as_str().unwrap().contains("reviewThreads") {
        return edits(state, variables);
    }

    let pulls = &state.repo("acme/app").pulls;
    let pull = pulls.iter().find(|pull| variables["number"] == pull.number);
    threads(pull.unwrap(), &variables["after"])
}

/// Sends the client to `location` with the same query, as GitHub does after a rename.
fn redirect(call: &Call, mut location: String) -> Answer {
    if let Some(query) = call.uri.query() {
        location += &format!("?{query}");
    }
    let status = if call.method == "GET" { 301 } else { 307 };
    Answer::error(status, "Moved").with("location", location)
}

fn repository_route(repo: &mut Repository, route: &[&str], request: &RepoCall) -> Answer {
    match (request.method(), route) {
        ("GET", []) => Answer::json(200, repo.json(&request.origin)),
        ("GET", ["git", "ref", "heads", branch @ ..]) => {
            super::refs::branch_tip(repo, &branch.join("/"))
        }
        ("GET", ["git", "matching-refs", start @ ..]) => {
            super::refs::matching_refs(repo, &start.join("/"))
        }
        ("GET", ["collaborators", login, "permission"]) => permission(login),
        ("GET", ["labels"]) => request.page(labels_json(&repo.labels)),
        ("POST", ["labels"]) => create_label(repo, &request.fields),
        ("GET", ["pulls"]) => request.page(list_pulls(repo, request.call)),
        ("POST", ["pulls"]) => create_pull(repo, &request.fields, request.now),
        ("POST", ["pulls", "comments", id, "reactions"]) => {
            let mut comments = repo.pulls.iter().flat_map(line_comments);
            let exists = comments.any(|comment| comment["id"].as_u64() == id.parse().ok());
            react(repo, id, exists, &request.fields)
        }
        ("POST", ["issues", "comments", id, "reactions"]) => {
            let mut comments = repo.issues.iter().flat_map(|issue| &issue.comments);
            let exists = comments.any(|comment| comment.id.to_string() == *id);
            react(repo, id, exists, &request.fields)
        }
        ("GET", ["issues", "comments"]) => request.page(latest_comments(repo)),
        ("GET", ["check-runs", id, "annotations"]) => {
            let annotations = repo.check_run(id)["annotations"].as_array();
            request.page(annotations.cloned().unwrap_or_default())
        }
        ("GET", ["actions", "jobs", id, "logs"]) if repo.check_run(id)["log"].is_string() => {
            Answer::empty(302).with("location", format!("{}/logs/{id}", request.origin))
        }
        (_, ["pulls", number, route @ ..]) => pull_route(repo, number, route, request),
        ("POST", ["statuses", sha]) => create_status(repo, sha, &request.fields),
        ("GET", ["commits", sha, "status"]) => {
            request.page_within("statuses", latest_statuses(repo, sha))
        }
        ("GET", ["commits", sha, "check-runs"]) => {
            request.page_within("check_runs", check_runs(repo, sha))
        }
        ("GET", ["issues"]) => request.page(list_issues(repo, request.call)),
        ("PATCH", ["issues", "comments", id]) => edit_comment(repo, id, request),
        (_, ["issues", number, route @ ..]) => issue_route(repo, number, route, request),
        _ => not_found(),
    }
}

fn pull_route(repo: &mut Repository, number: &str, route: &[&str], request: &RepoCall) -> Answer {
    let has_number = |pull: &Pull| pull.number.to_string() == number;
    let Some(index) = repo.pulls.iter().position(has_number) else {
        return not_found();
    };

    match (request.method(), route) {
        ("GET", []) => Answer::json(200, repo.pulls[index].json(repo)),
        ("GET", ["reviews"]) => request.page(repo.pulls[index].reviews.clone()),
        ("POST", ["reviews"]) => create_review(repo, index, &request.fields, request.new_id),
        ("GET", ["files"]) => request.page(changed_files(repo, &repo.pulls[index])),
        ("GET", ["comments"]) => request.page(line_comments(&repo.pulls[index])),
        ("POST", ["comments", first, "replies"]) => {
            let body = request.fields["body"].clone();
            let at = request.now.to_string();
            let comment = new_comment(request.new_id, BOT, body, "".into(), &at);
            create_reply(&mut repo.pulls[index], first, comment)
        }
        ("POST", ["requested_reviewers"]) => {
            request_reviews(&mut repo.pulls[index], &request.fields)
        }
        _ => not_found(),
    }
}

fn issue_route(repo: &mut Repository, number: &str, route: &[&str], request: &RepoCall) -> Answer {
    let has_number = |issue: &&mut Issue| issue.number.to_string() == number;
    let Some(issue) = repo.issues.iter_mut().find(has_number) else {
        return not_found();
    };
    if let Some(status) = issue.gone {
        let elsewhere = address(&request.base, 1, &["issues", "1"]);
        return Answer::error(status, "Gone").with("location", elsewhere);
    }

    let fields = &request.fields;
    let reopens = *fields == json!({ "state": "open" });
    let closes = *fields == json!({ "state": "closed", "state_reason": "completed" });
    match (request.method(), route) {
        ("GET", []) => Answer::json(200, issue.json(&repo.name)),
        ("GET", ["events"]) => request.page(issue.events.clone()),
        ("GET", ["comments"]) => request.page(issue.comments.iter().map(Comment::json).collect()),
        ("POST", ["comments"]) => create_comment(issue, request),
        ("POST", ["labels"]) => {
            for label in fields["labels"].as_array().unwrap() {
                issue.labels.push(label.as_str().unwrap().into());
            }
            Answer::json(200, labels_json(&issue.labels).into())
        }
        ("PATCH", []) if reopens || closes => {
            issue.closed = closes;
            Answer::json(200, issue.json(&repo.name))
        }
        _ => not_found(),
    }
}

fn labels_json(names: &[String]) -> Vec<Value> {
    names.iter().map(|name| json!({ "name": name })).collect()
}

fn create_label(repo: &mut Repository, fields: &Value) -> Answer {
    let name = fields["name"].as_str().unwrap();
    let exists = repo
        .labels
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name));
    if exists {
        let error = json!({ "resource": "Label", "code": "already_exists", "field": "name" });
        return invalid(json!([error]));
    }

    repo.labels.push(name.into());
    Answer::json(201, fields.clone())
}

/// Lists the newest status of a commit in each context.
fn latest_statuses(repo: &Repository, sha: &str) -> Vec<Value> {
    let mut contexts = HashSet::new();
    let mut latest = Vec::new();
    for status in repo
        .statuses
        .iter()
        .rev()
        .filter(|status| status["sha"] == sha)
    {
        let is_newest = contexts.insert(&status["context"]);
        if is_newest {
            latest.push(status.clone());
        }
    }
    latest
}

fn check_runs(repo: &Repository, sha: &str) -> Vec<Value> {
    let runs = repo.check_runs.iter().filter(|run| run["head_sha"] == sha);
    runs.cloned().collect()
}

fn create_comment(issue: &mut Issue, request: &RepoCall) -> Answer {
    let body = request.fields["body"].as_str().unwrap_or_default();
    if !(1..=MAX_BODY).contains(&body.chars().count()) {
        return invalid(json!(["Body is invalid"]));
    }

    let comment = Comment::new(request.new_id, BOT, body, request.now);
    let answer = Answer::json(201, comment.json());
    issue.comments.push(comment);
    answer
}

/// Edits a comment, whoever wrote it. GitHub lets anyone with write access do that.
fn edit_comment(repo: &mut Repository, id: &str, request: &RepoCall) -> Answer {
    let mut comments = repo.issues.iter_mut().flat_map(|issue| &mut issue.comments);
    let Some(comment) = comments.find(|comment| comment.id.to_string() == id) else {
        return not_found();
    };

    match request.fields["body"].as_str() {
        Some(body) if body.chars().count() <= MAX_BODY => {
            comment.body = body.into();
            comment.updated_at = request.now;
            Answer::json(200, comment.json())
        }
        _ => invalid(json!(["Body is invalid"])),
    }
}

fn list_pulls(repo: &Repository, call: &Call) -> Vec<Value> {
    // GitHub ignores this filter unless it has the form `owner:branch`.
    let head = call.parameter("head").unwrap_or_default();
    let branch = head.split_once(':').map(|(_, branch)| branch);
    let wants_closed_too = call.parameter("state").as_deref() == Some("all");

    repo.pulls
        .iter()
        .filter(|pull| branch.is_none_or(|branch| pull.head == branch))
        .map(|pull| pull.json(repo))
        .filter(|pull| wants_closed_too || pull["state"] == "open")
        .collect()
}

fn list_issues(repo: &Repository, call: &Call) -> Vec<Value> {
    let wanted = call.parameter("labels").unwrap_or_default().to_lowercase();
    let has_all = |issue: &&Issue| {
        wanted
            .split_terminator(',')
            .all(|label| issue.labels.iter().any(|name| name.to_lowercase() == label))
    };

    let listed = repo
        .issues
        .iter()
        .filter(|issue| !issue.closed && !issue.unlisted && issue.gone.is_none());
    let mut issues: Vec<_> = listed
        .filter(has_all)
        .map(|issue| issue.json(&repo.name))
        .collect();
    if call.parameter("direction").as_deref() != Some("asc") {
        issues.reverse();
    }
    issues
}

fn permission(login: &str) -> Answer {
    let (permission, role) = match login {
        "admin" => ("admin", "admin"),
        "maintainer" | BOT | "ghost" => ("write", "maintain"),
        "triager" => ("read", "triage"),
        _ if login.contains('[') => return Answer::error(400, "Bad Request"),
        _ if login.ends_with("%5Bbot%5D") => return not_found(),
        _ => ("read", "read"),
    };
    Answer::json(
        200,
        json!({ "permission": permission, "role_name": role, "user": null }),
    )
}

fn create_pull(repo: &mut Repository, fields: &Value, now: Timestamp) -> Answer {
    let [head, base, title, body] = ["head", "base", "title", "body"]
        .map(|name| fields[name].as_str().unwrap_or_default().to_owned());
    for (field, branch) in [("head", &head), ("base", &base)] {
        if branch.is_empty() || !repo.git.path.join(".git/refs/heads").join(branch).is_file() {
            return invalid(
                json!([{ "resource": "PullRequest", "field": field, "code": "invalid" }]),
            );
        }
    }

    if !(1..=256).contains(&title.chars().count()) || body.chars().count() > MAX_BODY {
        return invalid(json!(["The title or the body is invalid"]));
    }
    if repo.pulls.iter().any(|pull| pull.head == head) {
        let message = format!("A pull request already exists for {head}.");
        return invalid(json!([{ "code": "custom", "message": message }]));
    }

    // Issues and pull requests share their numbers.
    let number = repo.issues.len() as u64 + 1;
    repo.issues.push(Issue {
        is_pull: true,
        ..Issue::new(number, BOT, &title, &body, now)
    });

    let sha = std::fs::read_to_string(repo.git.path.join(".git/refs/heads").join(&head))
        .unwrap()
        .trim()
        .into();
    repo.pulls.push(Pull {
        number,
        head,
        sha,
        base,
        title,
        body,
        draft: fields["draft"] == true,
        ..Pull::default()
    });
    Answer::json(201, repo.pulls.last().unwrap().json(repo))
}

/// Answers the query for an issue's edits, newest first. A page has one edit, so that a client must
/// follow the cursor.
fn edits(state: &mut State, variables: &Value) -> Answer {
    let name = format!(
        "{}/{}",
        variables["owner"].as_str().unwrap(),
        variables["name"].as_str().unwrap()
    );
    let issue = &state.repo(&name).issues[variables["number"].as_u64().unwrap() as usize - 1];
    let edits: Vec<_> = issue
        .edits
        .iter()
        .rev()
        .map(|(by, at)| json!({ "editedAt": at.to_string(), "editor": user(by) }))
        .collect();

    let from = variables["after"]
        .as_str()
        .map_or(0, |cursor| cursor.parse().unwrap());
    let last = edits.first().cloned().unwrap_or_default();
    let page = json!({
        "nodes": edits.iter().skip(from).take(1).collect::<Vec<_>>(),
        "pageInfo": { "hasNextPage": from + 1 < edits.len(), "endCursor": (from + 1).to_string() },
    });
    let issue = json!({
        "lastEditedAt": last["editedAt"],
        "editor": last["editor"],
        "userContentEdits": page,
    });
    Answer::json(200, json!({ "data": { "repository": { "issue": issue } } }))
}

/// Answers with one page of a list. As on GitHub, the link to the next page names the repository by
/// its id.
fn page(call: &Call, here: &str, items: Vec<Value>) -> Answer {
    let number = |name, default| {
        call.parameter(name)
            .map_or(default, |text| text.parse::<usize>().unwrap())
    };
    let size = number("per_page", 30).min(100);
    let page = number("page", 1);
    let shown = items.iter().skip((page - 1) * size).take(size);
    let answer = Answer::json(200, shown.cloned().collect());
    if items.len() <= page * size {
        return answer;
    }

    let query: Vec<_> = call
        .uri
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.starts_with("page="))
        .collect();
    let link = |page| format!("<{here}?{}&page={page}>", query.join("&"));
    answer.with(
        "link",
        format!(
            "{}; rel=\"first\", {}; rel=\"next\"",
            link(1),
            link(page + 1)
        ),
    )
}

fn address(base: &str, id: u64, route: &[&str]) -> String {
    route
        .iter()
        .fold(format!("{base}/repositories/{id}"), |address, segment| {
            format!("{address}/{segment}")
        })
}

/// Makes the answer with which GitHub refuses a request's fields.
pub(super) fn invalid(errors: Value) -> Answer {
    Answer::json(
        422,
        json!({ "message": "Validation Failed", "errors": errors }),
    )
}

/// Makes the answer for a route or a thing that does not exist.
pub(super) fn not_found() -> Answer {
    Answer::error(404, "Not Found")
}
