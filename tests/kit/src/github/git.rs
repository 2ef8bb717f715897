//! Git over HTTP, served by git's own CGI program.

use std::{io::Write, path::Path, process::Stdio, sync::Mutex, thread};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Repository, State, app,
    server::{Answer, Call},
};
use crate::repo::isolated;

/// Installs the hook by which a push needs the workflows permission, as it does on GitHub.
///
/// A new branch is compared with the default branch, and not with the commit that it starts from.
const INSTALL_WORKFLOWS_HOOK: &str = r#"
[ ! -e .git/hooks/update ] || exit 0
cat >.git/update-hook <<'END'
#!/bin/sh
[ "$MAY_CHANGE_WORKFLOWS" = false ] || exit 0
before=$(git rev-parse -q --verify "$1" || echo HEAD)
file=$(git diff-tree -r --name-only --diff-filter=d "$before" "$3" -- .github/workflows | head -1)
[ -n "$file" ] || exit 0
echo "refusing to allow a GitHub App to create or update workflow \`$file\`" \
    "without \`workflows\` permission"
exit 1
END
install -D .git/update-hook .git/hooks/update"#;

/// Answers a request under `/git/`: a fetch, a push, or a batch request of Git LFS.
pub fn answer(state: &Mutex<State>, call: &Call) -> Answer {
    let (name, rest) = call.uri.path()["/git/".len()..]
        .split_once(".git/")
        .unwrap();
    let may_change_workflows;
    let git = {
        let state = state.lock().unwrap();
        let credential = BASE64_STANDARD
            .decode(call.header("authorization").trim_start_matches("Basic "))
            .unwrap_or_default();
        let token = str::from_utf8(&credential)
            .unwrap()
            .strip_prefix("x-access-token:")
            .unwrap_or_default();
        if let Some(refusal) = app::refusal(&state, token, call) {
            return refusal.with("www-authenticate", "Basic realm=\"GitHub\"");
        }

        let mut minted = state.app.iter().flat_map(|app| &app.tokens);
        let of_the_app = minted.find(|minted| minted.token == token);
        may_change_workflows =
            of_the_app.is_none_or(|minted| minted.permissions["workflows"] == "write");

        match state.repos.iter().find(|repo| repo.name == name) {
            Some(repo) if repo.archived && call.uri.to_string().ends_with("git-receive-pack") => {
                return Answer::error(403, "Archived");
            }
            Some(repo) if rest == "info/lfs/objects/batch" => {
                return lfs_batch(repo, &state.origin, call);
            }
            Some(repo) => repo.git.clone(),
            None => return Answer::error(404, "Not Found"),
        }
    };

    let script = state.lock().unwrap().before_a_fetch.clone();
    if let Some(script) = script.filter(|_| rest == "git-upload-pack") {
        git.sh(&script);
    }
    if rest == "git-receive-pack" && !may_change_workflows {
        git.sh(INSTALL_WORKFLOWS_HOOK);
    }
    let output = run_backend(&git.path, rest, call, may_change_workflows);
    if rest == "git-receive-pack" {
        state.lock().unwrap().repo(name).follow_branches();
    }
    parse_cgi_output(&output)
}

/// Runs `git http-backend` for the path `rest` of the repository at `root`, and returns its output.
fn run_backend(root: &Path, rest: &str, call: &Call, may_change_workflows: bool) -> Vec<u8> {
    let mut backend = isolated("git")
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("PATH_INFO", format!("/.git/{rest}"))
        .env("REQUEST_METHOD", call.method.as_str())
        .env("QUERY_STRING", call.uri.query().unwrap_or_default())
        .env("CONTENT_TYPE", call.header("content-type"))
        .env("HTTP_CONTENT_ENCODING", call.header("content-encoding"))
        .env("HTTP_GIT_PROTOCOL", call.header("git-protocol"))
        .env("MAY_CHANGE_WORKFLOWS", may_change_workflows.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();

    let mut stdin = backend.stdin.take().unwrap();
    let body = call.body.clone();
    thread::spawn(move || stdin.write_all(&body));
    backend.wait_with_output().unwrap().stdout
}

fn parse_cgi_output(output: &[u8]) -> Answer {
    let end = output
        .windows(4)
        .position(|window| window == b"\r\n\r\n")
        .unwrap();
    let mut answer = Answer {
        status: 200,
        headers: Vec::new(),
        body: output[end + 4..].into(),
    };

    let head = str::from_utf8(&output[..end]).unwrap();
    for (name, value) in head.lines().filter_map(|line| line.split_once(": ")) {
        match name {
            "Status" => answer.status = value[..3].parse().unwrap(),
            _ => answer = answer.with(name, value),
        }
    }
    answer
}

/// Says where to download LFS objects. They are at another origin, as they are at GitHub.
fn lfs_batch(repo: &Repository, origin: &str, call: &Call) -> Answer {
    let asked: Value = serde_json::from_slice(&call.body).unwrap();
    let offer = |object: &Value| match repo.lfs.iter().find(|(oid, _)| object["oid"] == *oid) {
        Some((oid, _)) => {
            let href = format!("{}/storage/{oid}", origin.replace("127.0.0.1", "localhost"));
            let download = json!({ "href": href, "header": { "x-ticket": "granted" } });
            json!({ "oid": oid, "actions": { "download": download } })
        }
        None => json!({ "oid": object["oid"], "error": { "code": 404 } }),
    };

    let objects = asked["objects"].as_array().unwrap();
    let offers: Value = objects.iter().map(offer).collect();
    Answer::json(200, json!({ "objects": offers }))
}

/// Serves an LFS object. The request must have the batch reply's header, and must not have the
/// forge's credential.
pub fn lfs_object(state: &State, oid: &str, call: &Call) -> Answer {
    if call.header("x-ticket") != "granted" || !call.header("authorization").is_empty() {
        return Answer::error(403, "The ticket, and only that");
    }

    let (_, content) = state
        .repos
        .iter()
        .flat_map(|repo| &repo.lfs)
        .find(|(known, _)| known == oid)
        .unwrap();
    Answer {
        status: 200,
        headers: Vec::new(),
        body: content.clone(),
    }
}
