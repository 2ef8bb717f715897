//! What `stop-all` did, and what is left for the operator to do.

use url::Url;

use crate::{
    config::{Dialect, ForgeApi, Identity, Login, Repo, Source},
    domain::ids::JobId,
};

/// The result of `stop-all`.
pub struct StopReport {
    /// The jobs that were marked as killed. There are none if no daemon took part.
    pub jobs: Vec<JobId>,
    /// How many workers were killed.
    pub workers: usize,
    /// The credentials that are still live, which only the operator can revoke.
    pub credentials: Vec<Credential>,
    /// A message for each thing that could not be done.
    pub failures: Vec<String>,
}

/// A live credential, described for the operator. It never holds the secret itself.
#[derive(PartialEq)]
pub struct Credential {
    /// What the credential is, and where Cordon reads it from.
    pub what: String,
    /// A sentence that says how to revoke it.
    pub to_revoke: String,
}

impl StopReport {
    /// Lists the live credentials. One that several repositories share is listed once.
    ///
    /// `minted` describes the short-lived tokens that were not revoked.
    pub(crate) fn credentials<'a>(
        repos: impl Iterator<Item = &'a Repo>,
        minted: Vec<String>,
    ) -> Vec<Credential> {
        let suspend = "Suspend the App's installation on GitHub, or wait until it expires.";
        let mut live = Vec::new();
        for what in minted {
            live.push(Credential {
                what,
                to_revoke: suspend.into(),
            });
        }

        for credential in repos.flat_map(configured_credentials) {
            if !live.contains(&credential) {
                live.push(credential);
            }
        }
        live
    }
}

fn configured_credentials(repo: &Repo) -> Vec<Credential> {
    let mut credentials = match &repo.source {
        Source::Forge { api, .. } => vec![forge_credential(api)],
        Source::Local(_) => Vec::new(),
    };
    if let Some(key) = &repo.commits.signing_key {
        credentials.push(Credential {
            what: format!("the signing key in {key}"),
            to_revoke: "Remove it from the committer's account.".into(),
        });
    }
    for model in repo.models() {
        let server = &model.server;
        credentials.extend(server.secrets().map(|key| Credential {
            what: format!("the model's key in {key}"),
            to_revoke: revoke_at(&server.url),
        }));
        if matches!(
            server.login,
            Login::Aws { .. } | Login::Google(None) | Login::Entra { .. }
        ) {
            credentials.push(Credential {
                what: format!("the daemon's identity at {}", server.provider),
                to_revoke: "Take away its role in that cloud.".into(),
            });
        }
    }
    for route in &repo.routes {
        credentials.push(Credential {
            what: format!(
                "the secret of the route {}, in {}",
                route.name, route.secret
            ),
            to_revoke: revoke_at(&route.url),
        });
    }
    credentials
}

fn forge_credential(api: &ForgeApi) -> Credential {
    let origin = api.url.origin().ascii_serialization();
    let site = origin.replace("//api.", "//");

    match (&api.identity, api.dialect()) {
        (Identity::Token(token), Dialect::GitHub) => Credential {
            what: format!("the GitHub token in {token}"),
            to_revoke: format!("Delete it at {site}/settings/tokens, as its owner."),
        },
        (Identity::Token(token), Dialect::Gitea) => Credential {
            what: format!("the Gitea token in {token}"),
            to_revoke: format!("Delete it at {site}/user/settings/applications, as its owner."),
        },
        (Identity::App { id, private_key }, Dialect::GitHub | Dialect::Gitea) => Credential {
            what: format!("the private key of the App {id}, in {private_key}"),
            to_revoke: format!(
                "In the App's settings ({site}/settings/apps), make a new key and delete this one."
            ),
        },
    }
}

fn revoke_at(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    format!("Revoke it with whoever runs {host}.")
}
