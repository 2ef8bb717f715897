//! Tells a change of dependencies from a change of test settings, where one file holds both.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// A dependency in Maven's or Gradle's build file.
static JVM_DEPENDENCY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?s)\s*<dependency>.*?</dependency>",
        r#"|\n[ \t]*(implementation|api|compileOnly|runtimeOnly)[ (]+['"][\w.:-]+['"]\)?"#,
    ))
    .expect("the pattern is valid")
});

/// For each kind of manifest, the parts that say nothing about which tests run.
///
/// What only the tests depend on is left out of this list, and so stays with the tests.
const ABOUT_THE_CODE: [(&str, &[&str]); 3] = [
    (
        "Cargo.toml",
        &[
            "/dependencies",
            "/build-dependencies",
            "/target",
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
    if ["pom.xml", "build.gradle", "build.gradle.kts"].contains(&name) {
        return without_jvm_dependencies(before) == without_jvm_dependencies(after);
    }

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

fn without_jvm_dependencies(build_file: &str) -> String {
    let keep_those_of_tests = |found: &Captures<'_>| {
        let is_for_tests = found[0].contains("<scope>test");
        if is_for_tests {
            found[0].to_owned()
        } else {
            String::new()
        }
    };
    JVM_DEPENDENCY
        .replace_all(build_file, keep_those_of_tests)
        .into()
}
