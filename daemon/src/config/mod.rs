//! The operator's config: the only source of policy.

mod address;
mod commits;
mod github;
mod load;
mod locate;
mod model;
mod people;
mod preset;
mod reader;
mod repo;
mod route;
mod sandbox;
mod schema;
mod secret;
mod step_commands;
mod summary;
mod values;
mod worker;
mod workflow;

use std::{path::PathBuf, time::Duration};

pub use address::Address;
pub use commits::Commits;
#[cfg(any(test, fuzzing))]
pub(crate) use load::fuzz;
pub use locate::{SYSTEM_FILE, default_engine, default_file, find_socket, find_state, own_file};
pub use model::{Api, Model, model_url};
pub use people::{People, Role};
pub use preset::Preset;
pub use reader::ConfigError;
pub use route::{Auth, CredentialRoute};
pub use schema::schema;
pub use secret::{CREDENTIALS, Secret};
use url::Url;
pub use values::{expand_home, is_protected_url};
pub use workflow::Workflow;

use crate::domain::{
    job::Kind,
    plan::inspection::Rules,
    policy::tier::Tier,
    sandbox::{Confinement, Harness, StepCommand},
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
    pub routes: Vec<CredentialRoute>,
    pub confinement: Confinement,
    pub setup: Option<StepCommand>,
    pub verify: Option<StepCommand>,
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

impl Dialect {
    pub fn of(api: &Url) -> Self {
        if api.path().trim_end_matches('/').ends_with("/api/v1") {
            Self::Gitea
        } else {
            Self::GitHub
        }
    }
}

impl GitHubApi {
    pub fn dialect(&self) -> Dialect {
        Dialect::of(&self.url)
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
            Self::Token(secret)
            | Self::App {
                private_key: secret,
                ..
            } => secret,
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

#[cfg(test)]
mod tests;
