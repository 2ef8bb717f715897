//! What a project's language suggests.

use std::path::Path;

pub struct Language {
    pub name: &'static str,
    signs: &'static [&'static str],
    pub image: &'static str,
    pub allow: &'static str,
    /// For an image whose cache is on its read-only root: a `setup` moves that.
    pub setup: Option<&'static str>,
    pub verify: &'static str,
}

/// A `package.json` often only serves another language's project, so it comes last.
static LANGUAGES: [Language; 4] = [
    Language {
        name: "Rust",
        signs: &["Cargo.toml"],
        image: "docker.io/library/rust:1",
        allow: "@crates",
        setup: Some(r#"["cargo", "fetch"]"#),
        verify: r#"["cargo", "test"]"#,
    },
    Language {
        name: "Go",
        signs: &["go.mod"],
        image: "docker.io/library/golang:1",
        allow: "@go",
        setup: Some(r#"["go", "mod", "download"]"#),
        verify: r#"["go", "test", "./..."]"#,
    },
    Language {
        name: "Python",
        signs: &["pyproject.toml", "setup.py", "requirements.txt"],
        image: "docker.io/library/python:3",
        allow: "@pypi",
        setup: None,
        verify: r#"["sh", "-c", "pip install --user . pytest && python -m pytest"]"#,
    },
    Language {
        name: "JavaScript",
        signs: &["package.json"],
        image: "docker.io/library/node:lts",
        allow: "@npm",
        setup: None,
        verify: r#"["sh", "-c", "npm ci && npm test"]"#,
    },
];

impl Language {
    /// The first is the one that the image is for.
    pub fn of(checkout: &Path) -> Vec<&'static Self> {
        LANGUAGES
            .iter()
            .filter(|language| {
                language
                    .signs
                    .iter()
                    .any(|sign| checkout.join(sign).is_file())
            })
            .collect()
    }
}
