//! The patterns that protect paths from a change, or that limit a change to some paths.

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

/// The files of CI and of review rules, which are always protected.
///
/// A forge's own directory is protected whole, since a link in its place would serve as well.
const BUILT_IN: [&str; 14] = [
    "/.github",
    "/.gitea",
    "/.forgejo",
    "/.gitlab",
    "/.gitlab-ci.yml",
    "/.circleci",
    "/.buildkite",
    "/.travis.yml",
    "/.drone.yml",
    "/.woodpecker*",
    "/azure-pipelines.yml",
    "/bitbucket-pipelines.yml",
    "Jenkinsfile",
    "CODEOWNERS",
];

/// A set of path patterns, which are read as in `.gitignore`.
///
/// A pattern covers all that is below what it matches. A pattern with no leading or inner `/`
/// matches at any depth.
#[derive(Clone, Debug)]
pub struct Patterns {
    /// The patterns that the operator wrote, without the built-in ones.
    pub written: Vec<String>,
    globs: GlobSet,
    ignores_case: bool,
}

impl Patterns {
    /// Returns the built-in protected paths together with the `written` ones. Case is ignored.
    pub fn protected(written: Vec<String>) -> Result<Self, globset::Error> {
        let all = BUILT_IN
            .into_iter()
            .chain(written.iter().map(String::as_str))
            .map(fold_case);
        Ok(Self {
            globs: compile(all)?,
            written,
            ignores_case: true,
        })
    }

    /// Returns the patterns of `allowed_paths`. Case matters.
    pub fn allowed(written: Vec<String>) -> Result<Self, globset::Error> {
        Ok(Self {
            globs: compile(written.iter().cloned())?,
            written,
            ignores_case: false,
        })
    }

    /// Returns true if a pattern matches `path`, or a directory above it.
    pub fn cover(&self, path: &str) -> bool {
        let path = if self.ignores_case {
            fold_case(path)
        } else {
            path.into()
        };

        let mut directories = path.match_indices('/').map(|(end, _)| &path[..end]);
        self.globs.is_match(&path) || directories.any(|directory| self.globs.is_match(directory))
    }
}

fn compile(patterns: impl Iterator<Item = String>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(glob(&pattern)?);
    }
    set.build()
}

fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    let pattern = pattern.trim_end_matches('/');
    let is_anchored = pattern.contains('/');
    let from_the_root = if is_anchored {
        pattern
            .trim_start_matches("./")
            .trim_start_matches('/')
            .into()
    } else {
        format!("**/{pattern}")
    };
    GlobBuilder::new(&from_the_root)
        .literal_separator(true)
        .build()
}

/// Goes through upper case, so that letters such as `ſ` fold as a file system would fold them.
fn fold_case(text: &str) -> String {
    text.to_uppercase().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_read_as_in_gitignore() {
        let protected = Patterns::protected(vec![
            "deploy/".into(),
            "*.pem".into(),
            "./infra/*.tf".into(),
        ])
        .unwrap();
        for path in [
            ".github",
            ".GitHub/Workflows/a.yml",
            "docs/codeownerſ",
            "a/deploy/b",
            "a/B.PEM",
            "infra/a.tf",
        ] {
            assert!(protected.cover(path), "{path}");
        }
        for path in [
            "a/.github/b",
            ".githubs",
            "deployed",
            "infra/a/b.tf",
            "a/infra/a.tf",
        ] {
            assert!(!protected.cover(path), "{path}");
        }
        let allowed = Patterns::allowed(vec!["src/**".into()]).unwrap();
        assert!(allowed.cover("src/a/b"));
        for path in ["SRC/a", "src", "a/src/b"] {
            assert!(!allowed.cover(path), "{path}");
        }
    }
}
