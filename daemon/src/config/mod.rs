//! The operator's config: the only source of policy.

mod chores;
mod commits;
mod github;
mod locate;
mod model;
mod people;
mod preset;
mod reader;
mod repo;
mod route;
mod sandbox;
mod secret;
mod summary;
mod values;
mod worker;
mod workflow;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
pub use commits::Commits;
pub use locate::{default_engine, default_file, find_socket, find_state};
pub use model::{Api, Model};
pub use people::{People, Role};
pub(crate) use preset::Preset;
pub use reader::ConfigError;
use reader::{Reader, Table};
pub use route::{Auth, Route};
pub use secret::Secret;
use url::Url;
pub(crate) use values::is_protected_url;
pub use workflow::Workflow;

use crate::domain::{
    inspection::Rules,
    job::Kind,
    sandbox::{Chore, Confinement, Harness},
    tier::Tier,
};

#[derive(Clone, Debug)]
pub struct Config {
    pub file: PathBuf,
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub workers: u32,
    pub poll_interval: Duration,
    pub retention: Duration,
    /// No run starts with less free space, and none goes on with less than half of it.
    pub min_free_bytes: u64,
    pub people: People,
    pub notify: Option<Notify>,
    pub repos: Vec<Repo>,
}

#[derive(Clone, Debug)]
pub struct Notify {
    pub command: Vec<String>,
    pub directory: PathBuf,
    /// How long a trouble must last to be told of.
    pub after: Duration,
}

/// A repository's settings, with its overrides applied.
#[derive(Clone, Debug)]
pub struct Repo {
    pub name: String,
    pub source: Source,
    pub tier: Tier,
    pub rules: Rules,
    pub worker: Worker,
    pub model: Option<Model>,
    pub routes: Vec<Route>,
    pub confinement: Confinement,
    pub setup: Option<Chore>,
    pub verify: Option<Chore>,
    pub workflow: Workflow,
    pub commits: Commits,
    pub auto_approve: Vec<Kind>,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// Or a forge whose API is modelled on it.
    GitHub {
        api: GitHubApi,
        /// The repository's id, where the operator states it.
        id: Option<u64>,
    },
    Local(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub struct GitHubApi {
    pub url: Url,
    pub identity: Identity,
    pub write_interval: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Dialect {
    GitHub,
    /// Also Forgejo.
    Gitea,
}

impl GitHubApi {
    pub fn dialect(&self) -> Dialect {
        if self.url.path().trim_end_matches('/').ends_with("/api/v1") {
            Dialect::Gitea
        } else {
            Dialect::GitHub
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    Token(Secret),
    App { id: u64, private_key: Secret },
}

impl Identity {
    pub fn secret(&self) -> &Secret {
        match self {
            Self::Token(secret) | Self::App { private_key: secret, .. } => secret,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Worker {
    pub harness: Harness,
    pub command: Vec<String>,
    pub timeout: Duration,
    pub attempts: u32,
    pub retry_backoff: Duration,
    pub instructions: Option<String>,
}

impl Repo {
    pub fn forge(&self) -> &'static str {
        match &self.source {
            Source::GitHub { api, .. } if api.dialect() == Dialect::Gitea => "gitea",
            Source::GitHub { .. } => "github",
            Source::Local(_) => "local",
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let token = match &self.source {
            Source::GitHub { api, .. } => Some(api.identity.secret()),
            Source::Local(_) => None,
        };
        let key = self.model.as_ref().and_then(|model| model.key.as_ref());
        token
            .into_iter()
            .chain(key)
            .chain(&self.commits.signing_key)
            .chain(self.routes.iter().map(|route| &route.secret))
    }

    /// Whether people on the forge are told how its jobs fare.
    pub fn gives_notice(&self) -> bool {
        self.workflow.status_comments && self.tier.publishes()
    }

    pub fn executor(&self) -> &'static str {
        if self.is_unconfined() { "host" } else { "oci" }
    }

    pub fn is_unconfined(&self) -> bool {
        self.confinement == Confinement::Host
    }
}

impl Config {
    /// Reads and checks the file. Secrets are named, but not read.
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        Self::parse(file, &read(file)?)
    }

    fn parse(file: &Path, text: &str) -> Result<Self, ConfigError> {
        let reader = Reader::new(file, text);
        let document = reader.document()?;
        let mut top = reader.top(&document);
        let (state_dir, socket) = places(&mut top);
        let workers = top.value("workers", |value| values::number(value, 1..=256));
        let poll_interval =
            top.value("poll_interval", |value| values::duration(value, Duration::from_millis(100)));
        let retention =
            top.value("retention", |value| values::days_at_most(value, Duration::from_secs(1), 36_500));
        let min_free = top.value("min_free_disk", |value| values::size(value, ByteSize::mib(1)));
        let people = People::read(&mut top);
        let command = top.value("notify", values::command);
        let after = top.value("notify_outage_after", |value| {
            command.as_ref().ok_or_else(|| reader::fault("has no effect", "Set `notify` beside it."))?;
            values::duration(value, Duration::from_secs(1))
        });
        let notify = command.map(|command| Notify {
            command,
            directory: top.directory(),
            after: after.unwrap_or(Duration::from_secs(5 * 60)),
        });
        let repos = repo::read_all(&mut top);
        top.finish();
        reader.conclude(Self {
            file: file.to_owned(),
            state_dir,
            socket,
            workers: workers.unwrap_or(2),
            poll_interval: poll_interval.unwrap_or(Duration::from_secs(30)),
            retention: retention.unwrap_or(Duration::from_hours(30 * 24)),
            min_free_bytes: min_free.unwrap_or(ByteSize::gib(1).as_u64()),
            people,
            notify,
            repos,
        })
    }

    /// Checks that every secret in use can be read.
    pub async fn check_secrets(&self) -> Result<(), ConfigError> {
        let mut secrets = Vec::new();
        for secret in self.repos.iter().flat_map(Repo::secrets) {
            if !secrets.contains(&secret) {
                secrets.push(secret);
            }
        }
        let mut problems = Vec::new();
        for secret in secrets {
            problems.extend(secret.get().await.err().map(|fault| fault.at(&secret.place)));
        }
        ConfigError::unless_empty(&self.file, problems)
    }
}

fn read(file: &Path) -> Result<String, ConfigError> {
    let bytes = fs::read(file).map_err(|error| {
        let remedy = "Write one as the README shows, or name another with --config or CORDON_CONFIG.";
        ConfigError::whole(file, format!("cannot read the config: {error}"), remedy)
    })?;
    String::from_utf8(bytes)
        .map_err(|_| ConfigError::whole(file, "the config is not UTF-8".into(), "Save it as UTF-8."))
}

/// The state directory and the socket.
fn places(top: &mut Table<'_>) -> (PathBuf, PathBuf) {
    let directory = top.directory();
    let state_dir = top.value("state_dir", |value| values::path(value, &directory));
    let state_dir = state_dir.unwrap_or_else(locate::default_state_dir);
    let socket = top.value("socket", |value| values::path(value, &directory));
    let socket = socket.unwrap_or_else(|| state_dir.join(locate::SOCKET));
    (state_dir, socket)
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(text: &str) {
    match Config::parse(Path::new("/config.toml"), text) {
        Ok(config) => assert!(config.repos.iter().all(|repo| !repo.summary().is_empty())),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}

#[cfg(test)]
mod tests;
