//! Turns the operator's answers into the text of a config file.

use std::path::{Path, PathBuf};

use toml::Value;

use super::{
    agent::Agent,
    model::Model,
    project::{Forge, Home, Project},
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
    /// The container engine's socket.
    pub engine: PathBuf,
    pub project: Project,
    /// The identity's line under `[github]`. A repository on disk has none.
    pub identity: Option<String>,
    pub agent: Agent,
    /// This is `None` for a custom worker that calls no model.
    pub model: Option<Model>,
}

impl Draft {
    /// Returns the whole config file, with comments, for workers that run in `image`.
    pub fn text(&self, image: &str) -> String {
        let sections = [
            vec![INTRODUCTION.into()],
            self.service_section(),
            self.forge_section(),
            self.worker_section(),
            self.model_section(),
            self.sandbox_section(image),
            self.repo_section(),
        ];

        let paragraphs: Vec<_> = sections
            .iter()
            .filter(|lines| !lines.is_empty())
            .map(|lines| lines.join("\n") + "\n")
            .collect();
        paragraphs.join("\n")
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

        let mut lines = vec![
            "[model]".into(),
            key("api", model.api.to_string()),
            key("url", model.url.as_str()),
            key("name", model.name.as_str()),
        ];
        if let Some(reference) = &model.key {
            lines.push(format!("key = {reference}   # never enters a sandbox"));
        }
        lines.push("max_tokens_per_day = 50_000_000".into());
        lines
    }

    fn sandbox_section(&self, image: &str) -> Vec<String> {
        let mut lines = vec![
            "[sandbox]".into(),
            key("engine", format!("unix://{}", self.engine.display())),
            key("image", image),
        ];

        let languages = &self.project.languages;
        let registries: Vec<_> = languages.iter().map(|language| language.allow).collect();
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

    fn repo_section(&self) -> Vec<String> {
        let mut lines = vec!["[[repo]]".into()];
        match &self.project.home {
            Home::Forge(forge) => {
                lines.push(key("name", forge.name.as_str()));
                lines.push("# review = true   # also review its pull requests".into());
            }
            Home::Disk(path) => {
                lines.push(key("name", repo_name_for(path)));
                lines.push(key("path", &*path.to_string_lossy()));
            }
        }

        let language = self.project.languages.first();
        if let Some(setup) = language.and_then(|language| language.setup) {
            // A custom worker's image may have no toolchain, so its `setup` is only a suggestion.
            let is_custom = self.agent.command.is_some();
            let comment_mark = if is_custom { "# " } else { "" };
            lines.push(format!("{comment_mark}setup = {setup}"));
        }

        let verify = language.map_or(r#"["make", "test"]"#, |language| language.verify);
        lines.push("# Your tests, run on each commit before you see it.".into());
        lines.push(format!("# verify = {verify}"));
        lines
    }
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

/// Returns a directory's name, with a hyphen for each character that a repository's may not have.
fn repo_name_for(directory: &Path) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    name.replace(|c| !is_allowed(c), "-")
}

/// Returns a line of TOML that sets one key.
fn key(name: &str, value: impl Into<Value>) -> String {
    format!("{name} = {}", value.into())
}
