//! Suggests settings for a JavaScript project, by the package manager whose lock file it has.

use super::{settings::Language, tree::Tree};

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

    let setup = format!("{manager} {install}");
    let verify = format!("{manager} test");
    let mut language = Language::new("JavaScript", "node:lts", "@npm", &setup, &verify);
    if uses_modern_yarn {
        language.allow.push("repo.yarnpkg.com");
    }

    let version = tree
        .version_in(".nvmrc", 1)
        .or_else(|| tree.version_in(".node-version", 1));
    Some(language.with_version(version))
}
