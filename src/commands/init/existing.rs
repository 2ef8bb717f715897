//! Reads a config that is already there, and finds in it what another repository can use too.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use cordon_daemon::{
    admin::{Harness, PinnedImage},
    config::{self, Api, Config, Repo, Source},
};
use toml::{Table, Value};
use url::Url;

use super::language::Language;

/// A valid config, both as Cordon understands it and as its keys were written.
pub struct Existing {
    /// The config, with all defaults applied.
    pub config: Config,
    written: Table,
}

impl Existing {
    /// Reads the file. It fails unless the config is valid.
    pub fn read(file: &Path) -> Result<Self> {
        let config = Config::load(file)?;
        let text = fs::read_to_string(file).context("cannot read the config")?;
        let text = text.replace("\r\n", "\n");
        let written = text.trim_start_matches('\u{feff}').parse()?;
        Ok(Self { config, written })
    }

    /// Returns a key of a table at the top of the config, which a new repository would inherit.
    pub fn inherited(&self, table: &str, key: &str) -> Option<&Value> {
        self.written.get(table)?.get(key)
    }

    /// Returns the text of an [inherited](Self::inherited) key.
    pub fn inherited_text(&self, table: &str, key: &str) -> Option<&str> {
        self.inherited(table, key)?.as_str()
    }

    /// Returns the API that a new repository would inherit.
    pub fn inherited_api(&self) -> Url {
        let written = self.inherited_text("github", "api_url");
        let url = written.unwrap_or(config::GITHUB_API_URL).trim().parse();
        url.expect("the config is valid")
    }

    /// Returns the line that sets the identity which a new repository would inherit.
    pub fn inherited_identity(&self) -> String {
        let written = self.written.get("github").and_then(identity_line);
        written.unwrap_or(format!(
            "token = {{ env = \"{}\" }}",
            config::DEFAULT_TOKEN_VARIABLE
        ))
    }

    /// Returns the API of each repository that is on a forge, in the config's order.
    pub fn apis(&self) -> Vec<Url> {
        self.config
            .repos
            .iter()
            .filter_map(api_of)
            .cloned()
            .collect()
    }

    /// Returns the line that sets an identity which Cordon already uses on the forge at `api`.
    ///
    /// An identity is often only for one owner's repositories, so a sibling of `name` is preferred.
    pub fn identity_on(&self, api: &Url, name: &str) -> Option<String> {
        let is_on_that_forge = |repo: &Repo| api_of(repo).is_some_and(|its| is_same_api(its, api));
        let has_another_owner = |repo: &Repo| !owner(&repo.name).eq_ignore_ascii_case(owner(name));
        let own_identity = |index| self.own_table(index, "github").and_then(identity_line);

        let repos = self.config.repos.iter().enumerate();
        let (index, _) = repos
            .filter(|(_, repo)| is_on_that_forge(repo))
            .min_by_key(|(index, repo)| {
                (has_another_owner(repo), own_identity(*index).is_some())
            })?;
        Some(own_identity(index).unwrap_or_else(|| self.inherited_identity()))
    }

    /// Returns the usual agent: the one at the top of the config, or else the first repository's.
    pub fn harness(&self) -> Harness {
        let inherited = self.inherited_text("worker", "harness");
        let inherited = inherited.and_then(|name| name.parse().ok());
        inherited.unwrap_or(self.config.repos[0].worker.harness)
    }

    /// Returns the usual command of a custom worker, if the config has any.
    pub fn command(&self) -> Option<Vec<String>> {
        let command = self.inherited("worker", "command");
        let command = command.or_else(|| self.own_table(0, "worker")?.get("command"))?;
        command.clone().try_into().ok()
    }

    /// Returns the usual model's API, and the keys that a new repository must set to get that
    /// model. It needs none if the model is at the top of the config.
    pub fn model(&self) -> Option<(Api, Table)> {
        let has = |key: &str| self.inherited("model", key).is_some();
        let has_an_address = ["url", "base_url", "provider"].into_iter().any(has);
        let is_inherited = has("api") && has_an_address && has("name");
        if is_inherited {
            let api = self.inherited_text("model", "api")?.parse().ok()?;
            return Some((api, Table::new()));
        }

        let api = self.config.repos[0].model.as_ref()?.api;
        Some((api, self.own_table(0, "model")?.as_table()?.clone()))
    }

    /// Returns an image that has `harness` and the toolchain of `language`, and a repository that
    /// uses it. Without a language, any toolchain will do.
    pub fn image_for(
        &self,
        harness: Harness,
        language: Option<&Language>,
    ) -> Option<(&PinnedImage, &str)> {
        // The config does not name a repository's language. But `init` lists the registry of the
        // language that decided the image first in `allow`.
        let has_the_toolchain = |index: usize| {
            language.is_none_or(|language| {
                !language.pins_its_toolchain && self.first_allowed(index) == Some(language.allow[0])
            })
        };

        let repos = self.config.repos.iter().enumerate();
        repos
            .filter(|(index, repo)| repo.worker.harness == harness && has_the_toolchain(*index))
            .find_map(|(_, repo)| Some((&repo.confinement.sandbox()?.image, repo.name.as_str())))
    }

    fn first_allowed(&self, index: usize) -> Option<&str> {
        let allow = self
            .own_table(index, "setup_allow")
            .or_else(|| self.own_table(index, "sandbox")?.get("allow"))
            .or_else(|| self.inherited("sandbox", "allow"))?;
        allow.get(0)?.as_str()
    }

    /// Returns what is under `key` in the `[[repo]]` table with this index.
    fn own_table(&self, index: usize, key: &str) -> Option<&Value> {
        self.written.get("repo")?.get(index)?.get(key)
    }
}

/// Returns true if two addresses are those of the same API.
pub fn is_same_api(one: &Url, other: &Url) -> bool {
    one.as_str().trim_end_matches('/') == other.as_str().trim_end_matches('/')
}

fn api_of(repo: &Repo) -> Option<&Url> {
    match &repo.source {
        Source::Forge { api, .. } => Some(&api.url),
        Source::Local(_) => None,
    }
}

fn identity_line(github: &Value) -> Option<String> {
    ["app", "token"]
        .into_iter()
        .find_map(|key| Some(format!("{key} = {}", github.get(key)?)))
}

fn owner(name: &str) -> &str {
    name.split_once('/').map_or(name, |(owner, _)| owner)
}
