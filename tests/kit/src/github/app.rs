//! The routes of a GitHub App, and what each of the App's tokens may do.

use std::{cell::Cell, path::Path, process::Command, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};

use super::{
    GitHub, Repository, State,
    model::{BOT, user},
    rest::invalid,
    server::{Answer, Call},
};
use crate::run;

/// The id of the App, for the daemon's config.
pub const APP: u64 = 1234;
const INSTALLATION: u64 = 77;

/// An App that is installed on every repository.
pub struct App {
    public_key: Vec<u8>,
    /// The permissions of the installation, as an object from name to level.
    pub granted: Value,
    /// How long a new token says that it lasts.
    pub lifetime: Duration,
    /// The statuses with which the first requests of each new token are refused. A token takes
    /// some seconds to reach all of GitHub's servers.
    pub early_refusals: Vec<u16>,
    /// Every token that was minted, oldest first.
    pub tokens: Vec<Minted>,
}

/// An installation token that the daemon asked for.
#[derive(Clone)]
pub struct Minted {
    /// The token itself.
    pub token: String,
    /// The id of the one repository that the token is for.
    pub repo: u64,
    /// The permissions that the daemon asked for.
    pub permissions: Value,
    /// Whether the daemon has given the token back.
    pub revoked: bool,
    /// How many requests have carried the token.
    uses: Cell<usize>,
}

impl GitHub {
    /// Installs the App on every repository, and writes its private key to `key` in the form that
    /// GitHub hands out.
    pub fn install_app(&self, key: &Path) {
        run(Command::new("openssl")
            .args(["genrsa", "-traditional", "-out"])
            .arg(key)
            .arg("2048"));
        let public = Command::new("openssl")
            .args(["rsa", "-RSAPublicKey_out", "-outform", "DER", "-in"])
            .arg(key)
            .output()
            .unwrap();

        let granted = json!({
            "metadata": "read",
            "contents": "write",
            "issues": "write",
            "pull_requests": "write",
            "statuses": "write",
        });
        self.state().app = Some(App {
            public_key: public.stdout,
            granted,
            lifetime: Duration::from_secs(3600),
            early_refusals: Vec::new(),
            tokens: Vec::new(),
        });
    }

    /// Returns every token that the App has minted, oldest first.
    pub fn minted(&self) -> Vec<Minted> {
        self.state().app.as_ref().unwrap().tokens.clone()
    }
}

/// Answers a request for one of the App's own routes. Returns `None` for any other request.
pub(super) fn answer(state: &mut State, call: &Call) -> Option<Answer> {
    let bearer = call.header("authorization").strip_prefix("Bearer ")?;
    let path = call.uri.path().strip_prefix(&state.prefix)?;
    let app = state.app.as_mut()?;
    let route: Vec<_> = path.split('/').skip(1).collect();

    Some(match (call.method.as_str(), &route[..]) {
        ("GET", ["users", login]) if *login == format!("{BOT}%5Bbot%5D") => {
            Answer::json(200, user(BOT))
        }
        ("DELETE", ["installation", "token"]) => {
            let minted = app
                .tokens
                .iter_mut()
                .find(|minted| minted.token == bearer && !minted.revoked)?;
            minted.revoked = true;
            Answer::empty(204)
        }
        (_, ["app", ..] | ["repos", _, _, "installation"]) if app.verify(bearer).is_none() => {
            Answer::error(401, "A JSON web token could not be decoded")
        }
        ("GET", ["app"]) => Answer::json(200, json!({ "slug": BOT })),
        ("GET", ["repos", _, _, "installation"]) => Answer::json(
            200,
            json!({ "id": INSTALLATION, "permissions": app.granted }),
        ),
        ("POST", ["app", "installations", id, "access_tokens"])
            if id.parse() == Ok(INSTALLATION) =>
        {
            mint(app, &state.repos, call)
        }
        _ => return None,
    })
}

/// Mints a token for one repository, unless it would have a permission that the App lacks.
fn mint(app: &mut App, repos: &[Repository], call: &Call) -> Answer {
    let asked: Value = serde_json::from_slice(&call.body).unwrap();
    let is_named = |repo: &&Repository| {
        asked["repository_ids"] == json!([repo.id])
            || asked["repositories"] == json!([repo.name.rsplit('/').next()])
    };
    let repo = repos
        .iter()
        .find(is_named)
        .expect("a token is for one repository")
        .id;

    let permissions = asked["permissions"]
        .as_object()
        .expect("a token names its permissions");
    let asks_too_much = permissions
        .iter()
        .any(|(name, level)| app.granted[name] != "write" && app.granted[name] != *level);
    if asks_too_much {
        return Answer::error(
            422,
            "The permissions requested are not granted to this installation.",
        );
    }

    let token = format!(
        "ghs_{APP}_standIn.Token-0123456789abcdefghijkl{}x",
        app.tokens.len()
    );
    app.tokens.push(Minted {
        token: token.clone(),
        repo,
        permissions: asked["permissions"].clone(),
        revoked: false,
        uses: Cell::new(0),
    });
    let reply = json!({
        "token": token,
        "expires_at": (Timestamp::now() + app.lifetime).to_string(),
        "repositories": [{ "id": repo }],
    });
    Answer::json(201, reply)
}

/// Returns the error to answer with, if `token` may not make this request.
pub(super) fn refusal(state: &State, token: &str, call: &Call) -> Option<Answer> {
    let minted = state
        .app
        .iter()
        .flat_map(|app| &app.tokens)
        .find(|minted| minted.token == token && !minted.revoked);
    let Some(minted) = minted else {
        return personal_refusal(state, token, call);
    };

    let earlier_uses = minted.uses.replace(minted.uses.get() + 1);
    if let Some(status) = state.app.as_ref()?.early_refusals.get(earlier_uses) {
        return Some(Answer::error(*status, "The token has not arrived here yet"));
    }

    let line = call.uri.to_string();
    let repo = state
        .repos
        .iter()
        .find(|repo| repo.id == minted.repo)
        .unwrap();
    let is_its_repo = line.contains(&format!("/{}", repo.name))
        || line.contains(&format!("/{}", repo.id))
        || line.contains("/graphql");

    let only_reads = call.method == "GET"
        || line.ends_with("/graphql")
        || line.ends_with("/objects/batch")
        || line.ends_with("git-upload-pack");
    let writes = line.ends_with("git-receive-pack") || !only_reads;
    let level = &minted.permissions[permission_for(&line, repo)];
    let has_permission = if writes {
        level == "write"
    } else {
        !level.is_null()
    };

    if is_its_repo && has_permission {
        failed_look_up(minted, repo, call)
    } else {
        Some(Answer::error(403, "Resource not accessible by integration"))
    }
}

/// Returns the error to answer with, if a personal token may not make this request.
fn personal_refusal(state: &State, token: &str, call: &Call) -> Option<Answer> {
    if token != state.token {
        return Some(Answer::error(401, "Bad credentials"));
    }

    let is_fine_grained = token.starts_with("github_pat_");
    let is_refused = is_fine_grained && call.uri.path().ends_with("/check-runs");
    is_refused.then(|| Answer::error(403, "Resource not accessible by personal access token"))
}

/// Returns the error for a write that names something which the token may not read.
fn failed_look_up(minted: &Minted, repo: &Repository, call: &Call) -> Option<Answer> {
    let fields: Value = serde_json::from_slice(&call.body).ok()?;
    let lacks = |permission: &str| minted.permissions[permission].is_null();

    if call.uri.path().ends_with("/pulls") && repo.private && lacks("contents") {
        let error = json!({ "code": "custom", "message": "not all refs are readable" });
        return Some(invalid(json!([error])));
    }
    if fields["team_reviewers"][0].is_string() && lacks("members") {
        let error = "Could not resolve to a node with the global id of 'T_standIn'.";
        return Some(invalid(json!([error])));
    }
    None
}

/// Returns the name of the permission that governs the path and query in `line`.
fn permission_for(line: &str, repo: &Repository) -> &'static str {
    let names_a_pull = repo
        .pulls
        .iter()
        .any(|pull| line.contains(&format!("/issues/{}/", pull.number)));

    if line.contains("/git/") {
        "contents"
    } else if line.contains("/actions/") {
        "actions"
    } else if line.contains("/check-runs") {
        "checks"
    } else if line.contains("/status") {
        "statuses"
    } else if line.contains("/pulls") || names_a_pull || line.contains("/issues/comments/") {
        "pull_requests"
    } else if line.contains("/issues") || line.contains("/labels") || line.ends_with("/graphql") {
        "issues"
    } else {
        "metadata"
    }
}

impl App {
    /// Returns `Some` if the App's key signed this JSON web token, and the token is valid now.
    fn verify(&self, jwt: &str) -> Option<()> {
        let (signed, signature) = jwt.rsplit_once('.')?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key);
        key.verify(signed.as_bytes(), &signature).ok()?;

        let (_, claims) = signed.split_once('.')?;
        let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
        let claims: Value = serde_json::from_slice(&claims).ok()?;

        let now = Timestamp::now().as_second();
        let is_ours = claims["iss"].as_str()?.parse() == Ok(APP);
        let was_issued = claims["iat"].as_i64()? < now;
        let expires_soon = (now..=now + 600).contains(&claims["exp"].as_i64()?);
        (is_ours && was_issued && expires_soon).then_some(())
    }
}
