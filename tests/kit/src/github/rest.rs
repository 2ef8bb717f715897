//! The API's routes.

use serde_json::{Value, json};

use super::{
    Comment, Issue, Pull, Repository, State,
    model::{BOT, user},
    pulls::{create_review, create_status, threads},
    server::{Answer, Call},
};

const MAX_BODY: usize = 65_536;

pub fn answer(state: &mut State, call: &Call) -> Answer {
    let graphql = if state.prefix.is_empty() {
        "/graphql"
    } else {
        "/api/graphql"
    };
    let fields: Value = serde_json::from_slice(&call.body).unwrap_or_default();
    if call.uri.path() == graphql && call.method == "POST" {
        let variables = &fields["variables"];
        if fields["query"].as_str().unwrap().contains("reviewThreads") {
            return threads(
                state
                    .repo("acme/app")
                    .pulls
                    .iter()
                    .find(|pull| variables["number"] == pull.number)
                    .unwrap(),
                &variables["after"],
            );
        }
        return edits(state, variables);
    }
    let Some(path) = call.uri.path().strip_prefix(&format!("{}/", state.prefix)) else {
        return not_found();
    };
    let (base, origin) = (
        format!("{}{}", state.origin, state.prefix),
        state.origin.clone(),
    );
    let (id, now) = (state.next_id(), state.tick());
    let segments: Vec<_> = path.split('/').collect();
    let (found, route) = match &segments[..] {
        ["user"] => return Answer::json(200, user(BOT)),
        ["repositories", id, route @ ..] => (
            state
                .repos
                .iter_mut()
                .find(|repo| repo.id.to_string() == *id),
            route,
        ),
        ["repos", owner, name, route @ ..] => {
            let name = format!("{owner}/{name}");
            let is_current = state
                .repos
                .iter()
                .any(|repo| repo.name.eq_ignore_ascii_case(&name));
            if let Some(repo) = state
                .repos
                .iter()
                .find(|repo| !is_current && repo.former_name.as_ref() == Some(&name))
            {
                let status = if call.method == "GET" { 301 } else { 307 };
                let query = call
                    .uri
                    .query()
                    .map(|query| format!("?{query}"))
                    .unwrap_or_default();
                return Answer::error(status, "Moved")
                    .with("location", address(&base, repo.id, route) + &query);
            }
            (
                state
                    .repos
                    .iter_mut()
                    .find(|repo| repo.name.eq_ignore_ascii_case(&name)),
                route,
            )
        }
        _ => return not_found(),
    };
    let Some(repo) = found else {
        return not_found();
    };
    if repo.archived && call.method != "GET" {
        return Answer::error(403, "Repository was archived so is read-only.");
    }
    let here = address(&base, repo.id, route);
    match (call.method.as_str(), route) {
        ("GET", []) => Answer::json(200, repo.json(&origin)),
        ("GET", ["git", "ref", "heads", branch @ ..]) => {
            let name = format!("refs/heads/{}", branch.join("/"));
            match std::fs::read_to_string(repo.git.path.join(".git").join(&name)) {
                Ok(sha) => Answer::json(
                    200,
                    json!({ "ref": name, "object": { "type": "commit", "sha": sha.trim() } }),
                ),
                Err(_) => not_found(),
            }
        }
        ("GET", ["collaborators", login, "permission"]) => permission(login),
        ("GET", ["labels"]) => page(
            call,
            &here,
            repo.labels
                .iter()
                .map(|name| json!({ "name": name }))
                .collect(),
        ),
        ("POST", ["labels"]) => {
            let name = fields["name"].as_str().unwrap();
            if repo
                .labels
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name))
            {
                return invalid(
                    json!([{ "resource": "Label", "code": "already_exists", "field": "name" }]),
                );
            }
            repo.labels.push(name.into());
            Answer::json(201, fields)
        }
        ("GET", ["issues"]) => page(call, &here, list_issues(repo, call)),
        ("GET", ["pulls"]) => {
            // Without an owner, the filter is ignored.
            let head = call
                .parameter("head")
                .and_then(|head| Some(head.split_once(':')?.1.to_owned()));
            let pulls = repo
                .pulls
                .iter()
                .filter(|pull| head.as_ref().is_none_or(|head| pull.head == *head));
            let wanted = |pull: &Value| {
                pull["state"] == "open" || call.parameter("state").as_deref() == Some("all")
            };
            page(
                call,
                &here,
                pulls.map(|pull| pull.json(repo)).filter(wanted).collect(),
            )
        }
        (method, ["pulls", number, route @ ..]) => {
            let Some(index) = repo
                .pulls
                .iter()
                .position(|pull| pull.number.to_string() == *number)
            else {
                return not_found();
            };
            match (method, route) {
                ("GET", []) => Answer::json(200, repo.pulls[index].json(repo)),
                ("GET", ["reviews"]) => page(call, &here, repo.pulls[index].reviews.clone()),
                ("POST", ["requested_reviewers"]) => {
                    repo.pulls[index].reviewers = fields;
                    Answer::json(201, json!({}))
                }
                ("POST", ["reviews"]) => create_review(repo, index, &fields, id),
                _ => not_found(),
            }
        }
        ("POST", ["statuses", sha]) => create_status(repo, sha, &fields),
        ("GET", ["commits", sha, "status"]) => {
            let mut names = std::collections::HashSet::new();
            let latest = repo
                .statuses
                .iter()
                .rev()
                .filter(|status| status["sha"] == *sha && names.insert(&status["context"]));
            Answer::json(200, json!({ "statuses": Vec::from_iter(latest) }))
        }
        ("GET", ["commits", sha, "check-runs"]) => Answer::json(
            200,
            json!({ "check_runs": Vec::from_iter(repo.check_runs.iter().filter(|run| run["head_sha"] == *sha)) }),
        ),
        ("PATCH", ["issues", "comments", id]) => {
            let mut comments = repo.issues.iter_mut().flat_map(|issue| &mut issue.comments);
            // A writer can edit anybody's comment.
            match (
                comments.find(|comment| comment.id.to_string() == *id),
                fields["body"].as_str(),
            ) {
                (Some(comment), Some(body)) if body.chars().count() <= MAX_BODY => {
                    (comment.body, comment.updated_at) = (body.into(), now);
                    Answer::json(200, comment.json())
                }
                (Some(_), _) => invalid(json!(["Body is invalid"])),
                (None, _) => not_found(),
            }
        }
        ("POST", ["pulls"]) => create_pull(repo, &fields, now),
        (method, ["issues", number, route @ ..]) => {
            let Some(issue) = repo
                .issues
                .iter_mut()
                .find(|issue| issue.number.to_string() == *number)
            else {
                return not_found();
            };
            match (issue.gone, method, route) {
                (Some(status), ..) => Answer::error(status, "Gone")
                    .with("location", address(&base, 1, &["issues", "1"])),
                (_, "GET", []) => Answer::json(200, issue.json(&repo.name)),
                (_, "GET", ["events"]) => page(call, &here, issue.events.clone()),
                (_, "GET", ["comments"]) => page(
                    call,
                    &here,
                    issue.comments.iter().map(Comment::json).collect(),
                ),
                (_, "POST", ["comments"]) => match fields["body"].as_str() {
                    Some(body) if (1..=MAX_BODY).contains(&body.chars().count()) => {
                        issue.comments.push(Comment::new(id, BOT, body, now));
                        Answer::json(201, issue.comments.last().unwrap().json())
                    }
                    _ => invalid(json!(["Body is invalid"])),
                },
                (_, "POST", ["labels"]) => {
                    issue.labels.extend(
                        fields["labels"]
                            .as_array()
                            .unwrap()
                            .iter()
                            .map(|label| label.as_str().unwrap().into()),
                    );
                    Answer::json(
                        200,
                        issue
                            .labels
                            .iter()
                            .map(|name| json!({ "name": name }))
                            .collect(),
                    )
                }
                (_, "PATCH", []) if fields == json!({ "state": "open" }) => {
                    issue.closed = false;
                    Answer::json(200, issue.json(&repo.name))
                }
                (_, "PATCH", [])
                    if fields == json!({ "state": "closed", "state_reason": "completed" }) =>
                {
                    issue.closed = true;
                    Answer::json(200, issue.json(&repo.name))
                }
                _ => not_found(),
            }
        }
        _ => not_found(),
    }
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

fn create_pull(repo: &mut Repository, fields: &Value, now: jiff::Timestamp) -> Answer {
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
        return invalid(
            json!([{ "code": "custom", "message": format!("A pull request already exists for {head}.") }]),
        );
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

/// Newest first, and one at a time, so that a client must follow the cursor.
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
    let issue = json!({ "lastEditedAt": last["editedAt"], "editor": last["editor"], "userContentEdits": page });
    Answer::json(200, json!({ "data": { "repository": { "issue": issue } } }))
}

/// The link to the next page names the repository by its id.
fn page(call: &Call, here: &str, items: Vec<Value>) -> Answer {
    let number = |name, default| {
        call.parameter(name)
            .map_or(default, |text| text.parse::<usize>().unwrap())
    };
    let (size, page) = (number("per_page", 30).min(100), number("page", 1));
    let answer = Answer::json(
        200,
        items
            .iter()
            .skip((page - 1) * size)
            .take(size)
            .cloned()
            .collect(),
    );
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

pub(super) fn invalid(errors: Value) -> Answer {
    Answer::json(
        422,
        json!({ "message": "Validation Failed", "errors": errors }),
    )
}

fn not_found() -> Answer {
    Answer::error(404, "Not Found")
}
