//! The answers, and the config that they make.

use std::path::PathBuf;

use toml::Value;

use super::{
    agent::Agent,
    model::Model,
    project::{Forge, Home, Project},
    system,
};

/// Stands in until the image is built.
pub const NO_IMAGE: &str =
    "sha256:0000000000000000000000000000000000000000000000000000000000000000";

pub struct Draft {
    pub is_a_service: bool,
    pub engine: PathBuf,
    pub project: Project,
    /// Its line under `[github]`.
    pub identity: Option<String>,
    pub agent: Agent,
    pub model: Option<Model>,
}

impl Draft {
    pub fn text(&self, image: &str) -> String {
        let intro = "# Cordon's config. The manual's configuration.md has every key.\n\
                     # After a change, run `cordon config check`, then `cordon reload`.";
        let sections = [
            vec![intro.into()],
            self.service(),
            self.forge(),
            self.worker(),
            self.model(),
            self.sandbox(image),
            self.repo(),
        ];
        let sections = sections
            .iter()
            .filter(|lines| !lines.is_empty())
            .map(|lines| lines.join("\n") + "\n");
        sections.collect::<Vec<_>>().join("\n")
    }

    fn service(&self) -> Vec<String> {
        let lines = [
            key("state_dir", "/var/lib/cordon"),
            key("socket", "/run/cordon/cordon.sock"),
            "# Who may approve, besides root.".into(),
            key("operators", vec![format!("@{}", system::OPERATORS)]),
        ];
        lines.into_iter().filter(|_| self.is_a_service).collect()
    }

    fn forge(&self) -> Vec<String> {
        match (&self.project.home, &self.identity) {
            (Home::Forge(forge), Some(identity)) => github(forge, identity),
            _ => Vec::new(),
        }
    }

    fn worker(&self) -> Vec<String> {
        let command = self
            .agent
            .command
            .clone()
            .map(|words| key("command", words));
        [
            "[worker]".into(),
            key("harness", self.agent.harness.to_string()),
        ]
        .into_iter()
        .chain(command)
        .collect()
    }

    fn model(&self) -> Vec<String> {
        let Some(model) = &self.model else {
            return Vec::new();
        };
        let mut lines = vec![
            "[model]".into(),
            key("api", model.api.to_string()),
            key("url", &*model.url),
            key("name", &*model.name),
        ];
        lines.extend(
            model
                .key
                .iter()
                .map(|secret| format!("key = {secret}   # never enters a sandbox")),
        );
        lines.push("max_tokens_per_day = 50_000_000".into());
        lines
    }

    fn sandbox(&self, image: &str) -> Vec<String> {
        let mut lines = vec![
            "[sandbox]".into(),
            key("engine", format!("unix://{}", self.engine.display())),
            key("image", image),
        ];
        let sets: Vec<_> = self
            .project
            .languages
            .iter()
            .map(|language| language.allow)
            .collect();
        lines.extend(match sets.is_empty() {
            true => [
                "# Workers reach no host. To let them fetch packages:",
                "# network = \"allowlist\"",
                "# allow = [\"@debian\"]",
            ]
            .map(Into::into),
            false => [
                "# All that workers can reach.".into(),
                key("network", "allowlist"),
                key("allow", sets),
            ],
        });
        lines
    }

    fn repo(&self) -> Vec<String> {
        let mut lines = vec!["[[repo]]".into()];
        lines.extend(match &self.project.home {
            Home::Forge(forge) => {
                vec![
                    key("name", &*forge.name),
                    "# review = true   # also review its pull requests".into(),
                ]
            }
            Home::Disk(path) => {
                // A directory's name may have more in it than a repository's may.
                let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
                let name = path
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .replace(|c| !is_plain(c), "-");
                vec![key("name", name), key("path", &*path.to_string_lossy())]
            }
        });
        let language = self.project.languages.first();
        // A worker of the operator's own may be in an image with no toolchain.
        let off = if self.agent.command.is_some() {
            "# "
        } else {
            ""
        };
        lines.extend(
            language
                .and_then(|language| language.setup)
                .map(|setup| format!("{off}setup = {setup}")),
        );
        lines.push("# Your tests, run on each commit before you see it.".into());
        lines.push(format!(
            "# verify = {}",
            language.map_or(r#"["make", "test"]"#, |language| language.verify)
        ));
        lines
    }
}

/// The least config that names this repository and this identity.
pub fn for_a_trial(forge: &Forge, identity: &str) -> String {
    let unused = format!(
        "worker = {{ harness = 'custom', command = ['true'] }}\nsandbox.image = '{NO_IMAGE}'"
    );
    [
        vec![unused],
        github(forge, identity),
        vec!["[[repo]]".into(), key("name", &*forge.name)],
    ]
    .concat()
    .join("\n")
}

fn github(forge: &Forge, identity: &str) -> Vec<String> {
    let api = forge
        .api_url
        .as_ref()
        .map(|url| key("api_url", url.as_str()));
    ["[github]".into()]
        .into_iter()
        .chain(api)
        .chain([identity.into()])
        .collect()
}

fn key(name: &str, value: impl Into<Value>) -> String {
    format!("{name} = {}", value.into())
}
