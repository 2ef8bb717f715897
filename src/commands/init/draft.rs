//! Turns the operator's answers into the text of a config file.

use std::path::PathBuf;

use toml::Value;

use super::{
    agent::Agent,
    model::Model,
    project::{Forge, Home, Project},
    services::{self, Choice},
    system,
};

/// An image id that lets a config be validated before its real image has been built.
pub const PLACEHOLDER_IMAGE: &str =
    "sha256:0000000000000000000000000000000000000000000000000000000000000000";

const INTRODUCTION: &str = "# Cordon's config. The manual's configuration.md has every key.\n\
                            # After a change, run `cordon config check`, then `cordon reload`.";

/// Every answer that goes into the config, apart from the image.
pub struct Draft {
    /// The config is for the package's service, and not for a daemon that the operator starts.
    pub is_a_service: bool,
    /// The operator wants the suggested `setup` and `verify` to be turned on.
    pub runs_checks: bool,
    /// The container engine's socket.
    pub engine: PathBuf,
    pub project: Project,
    /// The identity's line under `[github]`. A repository on disk has none.
    pub identity: Option<String>,
    pub agent: Agent,
    /// This is `None` for a custom worker that calls no model.
    pub model: Option<Model>,
    /// The services from the repository's files, both those that are on and those in comments.
    pub services: Vec<Choice>,
}

impl Draft {
    /// Returns the whole config file, with comments, for workers that run in `image`.
    pub fn text(&self, image: &str) -> String {
        let mut sections = vec![
            vec![INTRODUCTION.into()],
            self.service_section(),
            self.forge_section(),
            self.worker_section(),
            self.model_section(),
            self.sandbox_section(image),
            self.repo_section(),
        ];
        sections.extend(services::sections(&self.services));
        paragraphs(&sections)
    }

    /// Returns the engine's socket, as the key `engine` takes it.
    pub fn engine_address(&self) -> String {
        format!("unix://{}", self.engine.display())
    }

    /// Returns true if the repository gets a `setup` command.
    ///
    /// A custom worker's image may have no toolchain, so its `setup` is usually only a suggestion.
    pub fn sets_up(&self) -> bool {
        let is_custom = self.agent.command.is_some();
        !self.project.languages.is_empty() && (self.runs_checks || !is_custom)
    }

    /// Returns true if the repository gets a `setup`, a `verify` or a service, which are what
    /// `doctor --checks` runs.
    pub fn has_checks(&self) -> bool {
        let has_a_service = self.services.iter().any(|choice| choice.image.is_some());
        self.sets_up() || self.runs_checks || has_a_service
    }

    fn service_section(&self) -> Vec<String> {
        if !self.is_a_service {
            return Vec::new();
        }
        vec![
            key("state_dir", "/var/lib/cordon"),
            key("socket", "/run/cordon/cordon.sock"),
            "# Who may approve, besides root.".into(),
            key("operators", vec![format!("@{}", system::OPERATORS_GROUP)]),
        ]
    }

    fn forge_section(&self) -> Vec<String> {
        match (&self.project.home, &self.identity) {
            (Home::Forge(forge), Some(identity)) => github_table(forge, identity),
            _ => Vec::new(),
        }
    }

    fn worker_section(&self) -> Vec<String> {
        let mut lines = vec![
            "[worker]".into(),
            key("harness", self.agent.harness.to_string()),
        ];
        if let Some(command) = &self.agent.command {
            lines.push(key("command", command.clone()));
        }
        lines
    }

    fn model_section(&self) -> Vec<String> {
        let Some(model) = &self.model else {
            return Vec::new();
        };

        let mut lines = vec!["[model]".into()];
        lines.extend(model.keys.clone());
        lines.push("max_tokens_per_day = 50_000_000".into());
        lines
    }

    fn sandbox_section(&self, image: &str) -> Vec<String> {
        let mut lines = vec![
            "[sandbox]".into(),
            key("engine", self.engine_address()),
            key("image", image),
        ];

        let registries = self.project.registries();
        if registries.is_empty() {
            lines.push("# Workers reach no host. To let them fetch packages:".into());
            lines.push("# network = \"allowlist\"".into());
            lines.push("# allow = [\"@debian\"]".into());
        } else {
            lines.push("# Workers can reach these hosts, and no others.".into());
            lines.push(key("network", "allowlist"));
            lines.push(key("allow", registries));
        }
        lines
    }

    /// Returns the lines of the `[[repo]]` table.
    pub fn repo_section(&self) -> Vec<String> {
        let mut lines = vec!["[[repo]]".into(), key("name", self.project.name.as_str())];
        match &self.project.home {
            Home::Forge(_) => {
                lines.push("# review = true   # also review its pull requests".into())
            }
            Home::Disk(path) => lines.push(key("path", &*path.to_string_lossy())),
        }

        let mut verify = key("verify", vec!["make", "test"]);
        if let Some(language) = self.project.languages.first() {
            let setup = key("setup", language.setup.clone());
            lines.push(commented_unless(self.sets_up(), setup));
            lines.push("# What `setup` fetches is kept while these files are unchanged.".into());
            let setup_cache = key("setup_cache", language.setup_cache.clone());
            lines.push(commented_unless(self.sets_up(), setup_cache));
            verify = key("verify", language.verify.clone());
        }
        lines.push("# Your tests, run on each commit before you see it.".into());
        lines.push(commented_unless(self.runs_checks, verify));
        lines
    }
}

fn commented_unless(is_on: bool, line: String) -> String {
    if is_on { line } else { format!("# {line}") }
}

/// Joins sections into text, with a blank line between them. A section with no lines is left out.
pub fn paragraphs(sections: &[Vec<String>]) -> String {
    let paragraphs: Vec<_> = sections
        .iter()
        .filter(|lines| !lines.is_empty())
        .map(|lines| lines.join("\n") + "\n")
        .collect();
    paragraphs.join("\n")
}

/// Returns the smallest valid config with this repository and identity, for testing the identity.
pub fn trial_config(forge: &Forge, identity: &str) -> String {
    // A config must have a worker and an image, though the trial uses neither.
    let mut lines = vec![
        "worker = { harness = 'custom', command = ['true'] }".into(),
        format!("sandbox.image = '{PLACEHOLDER_IMAGE}'"),
    ];
    lines.extend(github_table(forge, identity));
    lines.push("[[repo]]".into());
    lines.push(key("name", forge.name.as_str()));
    lines.join("\n")
}

fn github_table(forge: &Forge, identity: &str) -> Vec<String> {
    let mut lines = vec!["[github]".into()];
    if let Some(url) = &forge.api_url {
        lines.push(key("api_url", url.as_str()));
    }
    lines.push(identity.into());
    lines
}

/// Returns a line of TOML that sets one key.
pub fn key(name: &str, value: impl Into<Value>) -> String {
    format!("{name} = {}", value.into())
}
