//! The App's routes, and what each of its tokens may do.

use std::{path::Path, process::Command, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};

use super::{
    GitHub, State,
    model::{BOT, user},
    server::{Answer, Call},
};
use crate::run;

pub const APP: u64 = 1234;
const INSTALLATION: u64 = 77;

pub struct App {
    public_key: Vec<u8>,
    pub granted: Value,
    pub lifetime: Duration,
    pub tokens: Vec<Minted>,
}

#[derive(Clone)]
pub struct Minted {
    pub token: String,
    pub repo: u64,
    pub permissions: Value,
    pub revoked: bool,
}

impl GitHub {
    /// Installs the App on every repository, and writes its key in the form that GitHub hands out.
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
        let granted = json!({ "metadata": "read", "contents": "write", "issues": "write", "pull_requests": "write", "statuses": "write" });
        self.state().app = Some(App {
            public_key: public.stdout,
            granted,
            lifetime: Duration::from_secs(3600),
            tokens: Vec::new(),
        });
    }

    pub fn minted(&self) -> Vec<Minted> {
        self.state().app.as_ref().unwrap().tokens.clone()
    }
}

/// `None` if the request is not for one of the App's own routes.
pub(super) fn answer(state: &mut State, call: &Call) -> Option<Answer> {
    let (bearer, path) = (
        call.header("authorization").strip_prefix("Bearer ")?,
        call.uri.path().strip_prefix(&state.prefix)?,
    );
    let app = state.app.as_mut()?;
    let route: Vec<_> = path.split('/').skip(1).collect();
    Some(match (call.method.as_str(), &route[..]) {
        ("GET", ["users", login]) if *login == format!("{BOT}%5Bbot%5D") => {
            Answer::json(200, user(BOT))
        }
        ("DELETE", ["installation", "token"]) => {
            app.tokens
                .iter_mut()
                .find(|minted| minted.token == bearer && !minted.revoked)?
                .revoked = true;
            Answer {
                status: 204,
                headers: Vec::new(),
                body: Vec::new(),
            }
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
            let asked: Value = serde_json::from_slice(&call.body).unwrap();
            let named = |repo: &&super::Repository| {
                asked["repository_ids"] == json!([repo.id])
                    || asked["repositories"] == json!([repo.name.rsplit('/').next()])
            };
            let repo = state
                .repos
                .iter()
                .find(named)
                .expect("a token is for one repository")
                .id;
            let permissions = asked["permissions"]
                .as_object()
                .expect("a token names its permissions");
            if permissions
                .iter()
                .any(|(name, level)| app.granted[name] != "write" && app.granted[name] != *level)
            {
                return Some(Answer::error(
                    422,
                    "The permissions requested are not granted to this installation.",
                ));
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
            });
            Answer::json(
                201,
                json!({ "token": token, "expires_at": (Timestamp::now() + app.lifetime).to_string(), "repositories": [{ "id": repo }] }),
            )
        }
        _ => return None,
    })
}

/// Why this token may not make this request, if it may not.
pub(super) fn refusal(state: &State, token: &str, call: &Call) -> Option<Answer> {
    let minted = state
        .app
        .iter()
        .flat_map(|app| &app.tokens)
        .find(|minted| minted.token == token && !minted.revoked);
    let Some(minted) = minted else {
        return (token != state.token).then(|| Answer::error(401, "Bad credentials"));
    };
    let (line, repo) = (
        call.uri.to_string(),
        state
            .repos
            .iter()
            .find(|repo| repo.id == minted.repo)
            .unwrap(),
    );
    let is_about_a_pull = repo
        .pulls
        .iter()
        .any(|pull| line.contains(&format!("/issues/{}/", pull.number)))
        || line.contains("/issues/comments/");
    let needed = match () {
        () if line.contains("/git/") => "contents",
        () if line.contains("/check-runs") => "checks",
        () if line.contains("/status") => "statuses",
        () if line.contains("/pulls") || is_about_a_pull => "pull_requests",
        () if line.contains("/issues")
            || line.contains("/labels")
            || line.ends_with("/graphql") =>
        {
            "issues"
        }
        () => "metadata",
    };
    let writes = line.ends_with("git-receive-pack")
        || call.method != "GET"
            && !line.ends_with("/graphql")
            && !line.ends_with("/objects/batch")
            && !line.ends_with("git-upload-pack");
    let is_its_repo = [
        format!("/{}", repo.name),
        format!("/{}", repo.id),
        "/graphql".into(),
    ]
    .iter()
    .any(|own| line.contains(own));
    let level = &minted.permissions[needed];
    (!is_its_repo || level.is_null() || writes && level != "write")
        .then(|| Answer::error(403, "Resource not accessible by integration"))
}

impl App {
    fn verify(&self, jwt: &str) -> Option<()> {
        let (signed, signature) = jwt.rsplit_once('.')?;
        UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key)
            .verify(
                signed.as_bytes(),
                &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?,
            )
            .ok()?;
        let claims: Value = serde_json::from_slice(
            &BASE64_URL_SAFE_NO_PAD
                .decode(signed.split_once('.')?.1)
                .ok()?,
        )
        .ok()?;
        let now = Timestamp::now().as_second();
        (claims["iss"].as_str()?.parse() == Ok(APP)
            && claims["iat"].as_i64()? < now
            && (now..=now + 600).contains(&claims["exp"].as_i64()?))
        .then_some(())
    }
}
