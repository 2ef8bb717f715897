//! Reads the `[github]` table, which says how Cordon reaches a forge and who it is there.

use std::time::Duration;

use toml::de::DeValue;
use url::Url;

use super::{
    error::{Fault, Place},
    reader::Table,
    secret::{Format, Secret},
    values,
};

/// The API of github.com, which is the default.
pub const GITHUB_API_URL: &str = "https://api.github.com";
/// The variable that holds the token if the config names no identity.
pub const DEFAULT_TOKEN_VARIABLE: &str = "GITHUB_TOKEN";

/// How to reach the API of GitHub, Gitea or Forgejo.
#[derive(Clone, Debug, PartialEq)]
pub struct ForgeApi {
    /// The root of the API. It uses https, or http on loopback.
    pub url: Url,
    /// Who Cordon is on the forge.
    pub identity: Identity,
    /// The shortest gap between two writes to the API.
    pub write_interval: Duration,
}

/// Which forge's variant of the API a server speaks.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Dialect {
    /// The API of GitHub and of GitHub Enterprise Server.
    GitHub,
    /// The API of Gitea and of Forgejo.
    Gitea,
}

/// The credential with which Cordon signs in to a forge.
#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    /// A personal access token.
    Token(Secret),
    /// A GitHub App, which gets short-lived tokens with its key.
    App {
        /// The number that GitHub shows as the App ID.
        id: u64,
        /// The App's private key, in PEM form.
        private_key: Secret,
    },
}

impl ForgeApi {
    /// Returns the dialect that the address implies. The server is not asked.
    pub fn dialect(&self) -> Dialect {
        Dialect::of(&self.url)
    }
}

impl Dialect {
    /// Tells the dialect from the root of an API: only Gitea's ends in `/api/v1`.
    pub fn of(api: &Url) -> Self {
        if api.path().trim_end_matches('/').ends_with("/api/v1") {
            Self::Gitea
        } else {
            Self::GitHub
        }
    }
}

impl Identity {
    /// Returns the token, or the App's private key.
    pub fn secret(&self) -> &Secret {
        match self {
            Self::Token(token) => token,
            Self::App { private_key, .. } => private_key,
        }
    }
}

/// Returns the API of the enterprise on GHE.com that `url` belongs to, or `None` for another host.
pub fn ghe_com_api(url: &Url) -> Option<Url> {
    let subdomain = url.host_str()?.strip_suffix(".ghe.com")?;
    let enterprise = subdomain.strip_prefix("api.").unwrap_or(subdomain);
    format!("https://api.{enterprise}.ghe.com").parse().ok()
}

/// The keys of `[github]` or `[repo.github]`, before the defaults are applied.
#[derive(Default)]
pub(super) struct GitHubKeys {
    url: Option<Url>,
    identity: Option<Identity>,
    write_interval: Option<Duration>,
}

impl GitHubKeys {
    /// Reads the table. A key that it does not set comes from `inherited`.
    pub(super) fn read(mut table: Table<'_>, inherited: &Self) -> Self {
        let identity = read_identity(&mut table);
        let url = table.value("api_url", api_url);
        let write_interval = table.value("write_interval", |value| {
            values::duration(value, Duration::ZERO)
        });
        table.report_unknown_keys();

        Self {
            url: url.or(inherited.url.clone()),
            identity: identity.or(inherited.identity.clone()),
            write_interval: write_interval.or(inherited.write_interval),
        }
    }

    /// Applies the defaults. A problem with the default token will have the line of `repo`.
    pub(super) fn resolve(self, repo: &Table<'_>) -> ForgeApi {
        let default_url = || GITHUB_API_URL.parse().expect("a valid URL");
        let default_identity = || {
            let place = Place::new(repo.place.line, "github.token");
            Identity::Token(Secret::token_in_variable(DEFAULT_TOKEN_VARIABLE, place))
        };

        ForgeApi {
            url: self.url.unwrap_or_else(default_url),
            identity: self.identity.unwrap_or_else(default_identity),
            write_interval: self.write_interval.unwrap_or(Duration::from_secs(1)),
        }
    }
}

fn read_identity(table: &mut Table<'_>) -> Option<Identity> {
    let token = Secret::read(table, "token", Format::Token);
    let app = read_app(table.table("app"));

    if let Some(token) = &token
        && app.is_some()
    {
        let fault = Fault::new("is not used beside `app`", "Remove `token` or `app`.");
        table.report(fault.at(&token.place));
    }
    app.or(token.map(Identity::Token))
}

fn read_app(mut table: Table<'_>) -> Option<Identity> {
    if !table.is_present() {
        return None;
    }

    let id = table.value("id", |value| values::number(value, 1..=i64::MAX as u64));
    let private_key = Secret::read(&mut table, "private_key", Format::AppKey);
    table.report_unknown_keys();

    let remedy = r#"Write app = { id = 1234, private_key = { file = "app.pem" } }."#;
    if id.is_none() {
        table.report_missing("github.app.id", remedy);
    }
    if private_key.is_none() {
        table.report_missing("github.app.private_key", remedy);
    }

    Some(Identity::App {
        id: id?,
        private_key: private_key?,
    })
}

fn api_url(value: &DeValue<'_>) -> Result<Url, Fault> {
    let remedy = "Use \"https://api.github.com\", \
                  \"https://api.NAME.ghe.com\" for GHE.com, \
                  \"https://HOST/api/v3\" for GitHub Enterprise Server, \
                  or \"https://HOST/api/v1\" for Gitea and Forgejo.";
    let url = Url::parse(values::text(value)?.trim())
        .map_err(|error| Fault::new(format!("is not a URL: {error}"), remedy))?;

    if !values::is_protected_url(&url) {
        return Err(values::unprotected_url(remedy));
    }
    if url.host_str() == Some("github.com") {
        return Err(Fault::new("is GitHub's website, not its API", remedy));
    }
    Ok(url)
}
