//! Recognises a project's language, and suggests settings for it.

use std::path::Path;

/// A language, with the settings that `init` suggests for a project in it.
pub struct Language {
    pub name: &'static str,
    /// A project is in this language if its top directory has any of these files.
    marker_files: &'static [&'static str],
    /// The official image with the language's toolchain.
    pub image: &'static str,
    /// The set of hosts, for the config's `allow`, from which the language fetches packages.
    pub allow: &'static str,
    /// The `setup` command, as TOML. It is needed where the image keeps its package cache on the
    /// read-only root, because a `setup` step moves that cache.
    pub setup: Option<&'static str>,
    /// The command that runs the tests, as TOML.
    pub verify: &'static str,
}

/// A `package.json` often only serves a project in another language, so JavaScript comes last.
static LANGUAGES: [Language; 4] = [
    Language {
        name: "Rust",
        marker_files: &["Cargo.toml"],
        image: "docker.io/library/rust:1",
        allow: "@crates",
        setup: Some(r#"["cargo", "fetch"]"#),
        verify: r#"["cargo", "test"]"#,
    },
    Language {
        name: "Go",
        marker_files: &["go.mod"],
        image: "docker.io/library/golang:1",
        allow: "@go",
        setup: Some(r#"["go", "mod", "download"]"#),
        verify: r#"["go", "test", "./..."]"#,
    },
    Language {
        name: "Python",
        marker_files: &["pyproject.toml", "setup.py", "requirements.txt"],
        image: "docker.io/library/python:3",
        allow: "@pypi",
        setup: None,
        verify: r#"["sh", "-c", "pip install --user . pytest && python -m pytest"]"#,
    },
    Language {
        name: "JavaScript",
        marker_files: &["package.json"],
        image: "docker.io/library/node:lts",
        allow: "@npm",
        setup: None,
        verify: r#"["sh", "-c", "npm ci && npm test"]"#,
    },
];

impl Language {
    /// Returns the languages of a checkout. The first is the main one, which decides the image.
    pub fn detect(checkout: &Path) -> Vec<&'static Self> {
        LANGUAGES
            .iter()
            .filter(|language| language.is_used_in(checkout))
            .collect()
    }

    fn is_used_in(&self, checkout: &Path) -> bool {
        self.marker_files
            .iter()
            .any(|file| checkout.join(file).is_file())
    }
}
