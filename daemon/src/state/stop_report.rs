//! What `stop-all` did, and what is left for the operator to do.

use crate::{
    config::{Dialect, Identity, Repo, Source},
    domain::ids::JobId,
};

pub struct StopReport {
    pub jobs: Vec<JobId>,
    pub workers: usize,
    /// Those that are still live.
    pub credentials: Vec<Credential>,
    pub failures: Vec<String>,
}

#[derive(PartialEq)]
pub struct Credential {
    pub what: String,
    pub to_revoke: String,
}

impl StopReport {
    /// `minted` describes the short-lived tokens that were not revoked.
    pub(crate) fn credentials<'a>(
        repos: impl Iterator<Item = &'a Repo>,
        minted: Vec<String>,
    ) -> Vec<Credential> {
        let suspend = "Suspend the App's installation on GitHub, or wait until it expires.";
        let mut live: Vec<_> = minted
            .into_iter()
            .map(|what| Credential {
                what,
                to_revoke: suspend.into(),
            })
            .collect();
        for (what, to_revoke) in repos.flat_map(configured) {
            let credential = Credential { what, to_revoke };
            if !live.contains(&credential) {
                live.push(credential);
            }
        }
        live
    }
}

fn configured(repo: &Repo) -> Vec<(String, String)> {
    let mut all = Vec::new();
    if let Source::Forge { api, .. } = &repo.source {
        let site = api
            .url
            .origin()
            .ascii_serialization()
            .replace("//api.", "//");
        all.push(match &api.identity {
            Identity::Token(token) if api.dialect() == Dialect::Gitea => (
                format!("the Gitea token in {token}"),
                format!("Delete it at {site}/user/settings/applications, as its owner."),
            ),
            Identity::Token(token) => (
                format!("the GitHub token in {token}"),
                format!("Delete it at {site}/settings/tokens, as its owner."),
            ),
            Identity::App { id, private_key } => (
                format!("the private key of the App {id}, in {private_key}"),
                format!("In the App's settings ({site}/settings/apps), make a new key and delete this one."),
            ),
        });
    }
    all.extend(repo.commits.signing_key.iter().map(|key| {
        (
            format!("the signing key in {key}"),
            "Remove it from the committer's account.".into(),
        )
    }));
    let at = |url: &url::Url| {
        format!(
            "Revoke it with whoever runs {}.",
            url.host_str().unwrap_or_default()
        )
    };
    all.extend(repo.model.iter().filter_map(|model| {
        Some((
            format!("the model's key in {}", model.key.as_ref()?),
            at(&model.url),
        ))
    }));
    all.extend(repo.routes.iter().map(|route| {
        (
            format!(
                "the secret of the route {}, in {}",
                route.name, route.secret
            ),
            at(&route.url),
        )
    }));
    all
}
