//! Finds the files of a checkout that name services, and merges what they name.

use std::path::Path;

use anyhow::Result;

use super::{
    compose,
    suggestion::{Suggestion, numbered},
    workflow, yaml,
};
use crate::commands::init::tree::Tree;

const WORKFLOW_DIRECTORIES: [&str; 3] = [
    ".github/workflows",
    ".gitea/workflows",
    ".forgejo/workflows",
];
/// What may follow `compose` or `docker-compose` in a file's name. Files for tests come first.
const COMPOSE_VARIANTS: [&str; 9] = [
    ".test",
    "-test",
    ".tests",
    ".testing",
    ".ci",
    "-ci",
    "",
    ".override",
    ".dev",
];
const EXTENSIONS: [&str; 2] = [".yaml", ".yml"];

const MAX_WORKFLOWS: usize = 100;
/// The most services that are read from all the files together, duplicates included.
const MAX_READ: usize = 256;
const MAX_SUGGESTIONS: usize = 16;
const MAX_WARNINGS: usize = 8;

/// What a checkout's files say about services.
#[derive(Debug, Default, PartialEq)]
pub struct Found {
    /// Each has a name of its own.
    pub suggestions: Vec<Suggestion>,
    /// What was passed over, and why.
    pub warnings: Vec<String>,
    services_read: usize,
}

/// Returns the services of a checkout. CI's come first, because the tests are known to use those.
pub fn find(checkout: &Path) -> Found {
    let tree = Tree(checkout);
    let mut found = Found::default();

    let workflows = workflow_files(tree);
    if workflows.len() > MAX_WORKFLOWS {
        found.warn(format!("only the first {MAX_WORKFLOWS} workflows are read"));
    }
    for path in workflows.iter().take(MAX_WORKFLOWS) {
        if let Some(file) = found.read(tree, path) {
            found.add_all(workflow::services(&file, path));
        }
    }

    for path in compose_files(tree) {
        if let Some(file) = found.read(tree, &path) {
            found.add_all(compose::services(&file, &path));
        }
    }
    found
}

fn workflow_files(tree: Tree<'_>) -> Vec<String> {
    let files = WORKFLOW_DIRECTORIES.map(|directory| tree.files_in(directory));
    let mut files = files.concat();
    files.retain(|file| EXTENSIONS.iter().any(|ending| file.ends_with(ending)));
    files
}

fn compose_files(tree: Tree<'_>) -> Vec<String> {
    let mut files = Vec::new();
    for variant in COMPOSE_VARIANTS {
        for stem in ["compose", "docker-compose"] {
            files.extend(EXTENSIONS.map(|extension| format!("{stem}{variant}{extension}")));
        }
    }
    files.retain(|file| tree.has(file));
    files
}

impl Found {
    /// Returns what a file holds, unless it has no services or cannot be read.
    fn read(&mut self, tree: Tree<'_>, path: &str) -> Option<serde_json::Value> {
        if self.services_read == MAX_READ {
            return None;
        }

        let parsed = match tree.read(path) {
            Ok(text) if !text.contains("services") => return None,
            Ok(text) => yaml::parse(&text),
            Err(error) => Err(error),
        };
        parsed
            .inspect_err(|error| self.warn(format!("{path} is passed over: {error:#}")))
            .ok()
    }

    fn add_all(&mut self, services: impl IntoIterator<Item = Result<Suggestion>>) {
        for service in services.into_iter().take(MAX_READ - self.services_read) {
            self.services_read += 1;
            match service {
                Ok(suggestion) => self.add(suggestion),
                Err(error) => self.warn(error.to_string()),
            }
        }
        if self.services_read == MAX_READ {
            self.warn(format!(
                "only the first {MAX_READ} mentions of a service are read"
            ));
        }
    }

    /// Adds a service, unless another file or job has named the same program.
    fn add(&mut self, mut new: Suggestion) {
        let mut known = self.suggestions.iter_mut();
        if let Some(first) = known.find(|known| known.program() == new.program()) {
            if first.source != new.source {
                return merge(first, new);
            }
            new.note(format!(
                "It runs the same program as {}. To use both, make one listen on another port.",
                first.name
            ));
        }
        if self.suggestions.len() == MAX_SUGGESTIONS {
            return self.warn(format!(
                "only the first {MAX_SUGGESTIONS} services are suggested"
            ));
        }

        let plain_name = new.name.clone();
        let mut number = 1;
        while self.suggestions.iter().any(|known| known.name == new.name) {
            number += 1;
            new.name = numbered(&plain_name, number);
        }
        self.suggestions.push(new);
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// Fills the gaps in `first` from a duplicate of it.
///
/// A health check or a URL holds a user and a password, so it fits only the same settings.
fn merge(first: &mut Suggestion, duplicate: Suggestion) {
    let has_same_settings = first.env == duplicate.env
        && first.entrypoint == duplicate.entrypoint
        && first.command == duplicate.command;
    if !has_same_settings || first.image != duplicate.image {
        first.note(format!(
            "It differs in {}, which has {} as {}.",
            duplicate.source, duplicate.image, duplicate.name
        ));
    }
    if !has_same_settings {
        return;
    }

    if first.ready.is_empty() {
        first.ready = duplicate.ready;
    }
    if first.pointers.is_empty() {
        first.pointers = duplicate.pointers;
    }
}
