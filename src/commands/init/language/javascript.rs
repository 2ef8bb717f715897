//! Suggests settings for a JavaScript project, by the package manager whose lock file it has.

use serde_json::Value;

use super::{reports, settings::Language};
use crate::commands::init::tree::Tree;

/// The files that decide what a package manager installs.
const DEPENDENCY_FILES: [&str; 7] = [
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
    ".yarnrc.yml",
];

/// From this major version on, the latest release of each has a reporter for JUnit XML.
const FIRST_NODE_WITH_JUNIT: u32 = 20;

/// Returns the settings for a checkout, or `None` if it has no `package.json`.
pub fn detect(tree: Tree<'_>) -> Option<Language> {
    if !tree.has("package.json") {
        return None;
    }

    // Only npm is sure to be in the image, so `npx` fetches any other package manager.
    let uses_modern_yarn = tree.has(".yarnrc.yml");
    let (manager, install) = if tree.has("pnpm-lock.yaml") {
        ("npx --yes pnpm", "install --frozen-lockfile")
    } else if uses_modern_yarn {
        ("npx --yes corepack yarn", "install --immutable")
    } else if tree.has("yarn.lock") {
        ("npx --yes yarn", "install --frozen-lockfile")
    } else if tree.has_any(&["package-lock.json", "npm-shrinkwrap.json"]) {
        ("npm", "ci")
    } else {
        ("npm", "install")
    };

    let version = tree
        .version_in(".nvmrc", 1)
        .or_else(|| tree.version_in(".node-version", 1));

    let setup = format!("{manager} {install}");
    let verify = test_command(tree, manager, version.as_deref());
    let mut language = Language::new("JavaScript", "node:lts", "@npm", &setup, &verify);
    if uses_modern_yarn {
        language.allow.push("repo.yarnpkg.com");
    }

    let files = tree.existing(&DEPENDENCY_FILES);
    Some(language.cached_by(files).with_version(version))
}

/// Returns the command that runs the `test` script, with a report if its runner can write one.
fn test_command(tree: Tree<'_>, manager: &str, node_version: Option<&str>) -> String {
    let script = test_script(tree).unwrap_or_default();
    let words: Vec<_> = script.split_whitespace().collect();

    // Further options go to the script's last command.
    let last_command = words.rsplit(|word| *word == "&&").next();
    let ends_with_vitest = last_command.is_some_and(|command| {
        command.first() == Some(&"vitest") && !command.concat().contains([';', '|', '&'])
    });
    if ends_with_vitest && !script.contains("--outputFile") {
        let separator = if manager == "npm" { " --" } else { "" };
        return format!("{manager} run test{separator} {}", reports::VITEST);
    }

    // A second run would overwrite the report, and Node refuses a reporter with no destination.
    let runs_node_once =
        words.contains(&"node") && words.iter().filter(|word| **word == "--test").count() == 1;
    let major = node_version.and_then(|version| version.parse::<u32>().ok());
    let has_junit = major.is_none_or(|major| major >= FIRST_NODE_WITH_JUNIT);
    if runs_node_once && has_junit && !script.contains("--test-reporter") {
        return format!("{} {manager} test", reports::NODE);
    }

    format!("{manager} test")
}

fn test_script(tree: Tree<'_>) -> Option<String> {
    let package: Value = serde_json::from_str(&tree.text("package.json")?).ok()?;
    Some(package["scripts"]["test"].as_str()?.into())
}
