//! Tells a change of dependencies from a change of test settings, where one file holds both.

use serde_json::Value;

/// For each kind of manifest, the parts that say nothing about which tests run.
///
/// What only the tests depend on is left out of this list, and so stays with the tests.
const ABOUT_THE_CODE: [(&str, &[&str]); 3] = [
    (
        "Cargo.toml",
        &[
            "/dependencies",
            "/build-dependencies",
            "/workspace/dependencies",
            "/package/version",
            "/package/rust-version",
        ],
    ),
    (
        "pyproject.toml",
        &[
            "/project/dependencies",
            "/project/version",
            "/project/requires-python",
            "/project/scripts",
            "/tool/poetry/dependencies",
            "/tool/poetry/version",
        ],
    ),
    (
        "package.json",
        &["/dependencies", "/peerDependencies", "/version", "/engines"],
    ),
];

/// Returns true if the file is a manifest, and only its dependencies or its version changed.
pub(super) fn changes_only_the_code(path: &str, before: &str, after: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let Some((_, parts)) = ABOUT_THE_CODE.iter().find(|(known, _)| *known == name) else {
        return false;
    };

    let rest = |text: &str| {
        let mut manifest: Value = if name.ends_with(".json") {
            serde_json::from_str(text).ok()?
        } else {
            toml::from_str(text).ok()?
        };
        for part in *parts {
            let (table, key) = part.rsplit_once('/')?;
            if let Some(Value::Object(table)) = manifest.pointer_mut(table) {
                table.remove(key);
            }
        }
        Some(manifest)
    };
    rest(before).is_some_and(|before| Some(before) == rest(after))
}
