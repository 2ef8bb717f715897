//! Tries each language on a checkout. A language whose projects come in many layouts has a file of
//! its own.

use std::path::Path;

use super::{javascript, python, reports, settings::Language};
use crate::commands::init::tree::{self, Tree};

const GRADLE_FILES: [&str; 4] = [
    "build.gradle",
    "build.gradle.kts",
    "settings.gradle",
    "settings.gradle.kts",
];
/// The files besides those that decide what Gradle fetches.
const GRADLE_VERSION_FILES: [&str; 3] = [
    "gradle.properties",
    "gradle.lockfile",
    "gradle/libs.versions.toml",
];
const GO_FILES: [&str; 4] = ["go.mod", "go.sum", "go.work", "go.work.sum"];

/// Returns the languages of a checkout. The first is the main one, which decides the image.
pub fn detect(checkout: &Path) -> Vec<Language> {
    // A `package.json` often only serves a project in another language, so JavaScript comes last.
    let languages = [rust, go, maven, gradle, python::detect, javascript::detect];
    languages
        .into_iter()
        .filter_map(|detect| detect(Tree(checkout)))
        .collect()
}

fn rust(tree: Tree<'_>) -> Option<Language> {
    if !tree.has("Cargo.toml") {
        return None;
    }
    let verify = rust_tests(tree);

    // If a project has both files, rustup obeys the one without an extension.
    let toolchain = tree
        .text("rust-toolchain")
        .or_else(|| tree.text("rust-toolchain.toml"));
    Some(Language {
        pins_its_toolchain: toolchain.is_some(),
        rust_toolchain: toolchain,
        setup_cache: tree.existing(&["Cargo.toml", "Cargo.lock"]),
        ..Language::new("Rust", "rust:1", "@crates", "cargo fetch", &verify)
    })
}

fn rust_tests(tree: Tree<'_>) -> String {
    let scope = match tree.toml("Cargo.toml").get("workspace") {
        Some(_) => " --workspace",
        None => "",
    };
    let cargo_test = format!("cargo test{scope}");
    if !tree.has(".config/nextest.toml") {
        return cargo_test;
    }

    // Nextest runs no doc tests, and Cargo refuses to run them where there is no library.
    let mut nextest = reports::nextest(scope);
    if tree.has("src/lib.rs") {
        nextest += &format!(" && {cargo_test} --doc");
    }
    // The official image has no nextest, and to compile it for each check would take minutes.
    format!("if command -v cargo-nextest; then {nextest}; else {cargo_test}; fi")
}

fn go(tree: Tree<'_>) -> Option<Language> {
    let module = tree.text("go.mod").unwrap_or_default();
    let uses_gotestsum = module.lines().any(|line| {
        let mut words = line.split_whitespace();
        words.any(|word| word == "gotest.tools/gotestsum") && !line.contains("// indirect")
    });
    let verify = if uses_gotestsum {
        reports::GOTESTSUM
    } else {
        "go test ./..."
    };

    let language = Language::new("Go", "golang:1", "@go", "go mod download", verify);
    tree.has_any(&["go.mod", "go.work"])
        .then(|| language.cached_by(tree.existing(&GO_FILES)))
}

fn maven(tree: Tree<'_>) -> Option<Language> {
    // Compiling fetches what the build needs. `dependency:go-offline` would also look in the
    // registry for the project's own modules. A warm cache brings the base's `target`, where Maven
    // would keep a resource that a change has deleted, so the command cleans first.
    let setup = "mvn --batch-mode clean test-compile";
    let verify = reports::joined("mvn --batch-mode test", "target/surefire-reports");
    let language = Language::new("Java, with Maven", "maven:3", "@maven", setup, &verify);
    tree.has("pom.xml")
        .then(|| language.cached_by(vec!["pom.xml"]))
}

fn gradle(tree: Tree<'_>) -> Option<Language> {
    if !tree.has_any(&GRADLE_FILES) {
        return None;
    }

    // The wrapper would download Gradle from GitHub, which the agent could then reach too. So the
    // image brings the version that the wrapper names.
    let setup = "gradle --no-daemon testClasses";
    let verify = reports::joined("gradle --no-daemon test", "build/test-results/*");
    let name = "Java or Kotlin, with Gradle";
    let mut language = Language::new(name, "gradle:latest", "@gradle", setup, &verify);
    language.allow.push("@maven");

    let files = tree.existing(&[&GRADLE_FILES[..], &GRADLE_VERSION_FILES].concat());
    Some(
        language
            .cached_by(files)
            .with_version(wrapper_version(tree)),
    )
}

/// Returns the version in the wrapper's address for Gradle, which ends like `gradle-8.5-bin.zip`.
fn wrapper_version(tree: Tree<'_>) -> Option<String> {
    let properties = tree.text("gradle/wrapper/gradle-wrapper.properties")?;
    let address = properties
        .lines()
        .find(|line| line.trim_start().starts_with("distributionUrl"))?;
    let (_, file) = address.rsplit_once("/gradle-")?;
    let (version, _kind) = file.rsplit_once('-')?;
    tree::version(version, 3)
}
