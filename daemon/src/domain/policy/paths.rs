//! Which paths a change may touch, and where a link leads.

use std::collections::HashMap;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// CI and review rules. A forge's own directory is protected whole, since a link in its place would do as well.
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
/// The kernel gives up after this many.
const MAX_LINKS: usize = 40;

/// As in `.gitignore`, a pattern covers all below what it matches, and one with no inner `/` matches at any depth.
#[derive(Clone, Debug)]
pub struct Patterns {
    pub written: Vec<String>,
    globs: GlobSet,
    any_case: bool,
}

impl Patterns {
    pub fn protected(more: Vec<String>) -> Result<Self, globset::Error> {
        let all = BUILT_IN
            .into_iter()
            .chain(more.iter().map(String::as_str))
            .map(fold);
        Ok(Self {
            globs: globs(all)?,
            written: more,
            any_case: true,
        })
    }

    pub fn allowed(written: Vec<String>) -> Result<Self, globset::Error> {
        Ok(Self {
            globs: globs(written.iter().cloned())?,
            written,
            any_case: false,
        })
    }

    pub fn cover(&self, path: &str) -> bool {
        let path = if self.any_case {
            fold(path)
        } else {
            path.into()
        };
        path.match_indices('/')
            .map(|(at, _)| &path[..at])
            .chain([&*path])
            .any(|part| self.globs.is_match(part))
    }
}

fn globs(patterns: impl Iterator<Item = String>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.trim_end_matches('/');
        let anchored = pattern.trim_start_matches("./").trim_start_matches('/');
        set.add(
            GlobBuilder::new(&if pattern.contains('/') {
                anchored.into()
            } else {
                format!("**/{pattern}")
            })
            .literal_separator(true)
            .build()?,
        );
    }
    set.build()
}

/// Through upper case, so that letters such as `ſ` fold as a file system would fold them.
fn fold(text: &str) -> String {
    text.to_uppercase().to_lowercase()
}

/// Whether the link at `path` leads out of the tree, or into `.git`. `links` has every link of the tree, with its target.
pub fn escapes(path: &str, links: &HashMap<String, String>) -> bool {
    let (mut place, mut rest): (Vec<&str>, Vec<&str>) = (Vec::new(), path.rsplit('/').collect());
    let mut followed = 0;
    while let Some(name) = rest.pop() {
        match name {
            "" | "." => continue,
            ".." if place.pop().is_some() => continue,
            ".." => return true,
            _ if name.eq_ignore_ascii_case(".git") => return true,
            _ => place.push(name),
        }
        if let Some(target) = links.get(&place.join("/")) {
            followed += 1;
            if target.starts_with('/') || followed > MAX_LINKS {
                return followed <= MAX_LINKS;
            }
            place.pop();
            rest.extend(target.rsplit('/'));
        }
    }
    false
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
        assert!(
            allowed.cover("src/a/b")
                && !["SRC/a", "src", "a/src/b"]
                    .iter()
                    .any(|path| allowed.cover(path))
        );
    }

    #[test]
    fn a_link_is_followed_through_other_links() {
        let links = [
            ("a/up", ".."),
            ("loop", "loop"),
            ("near", "a/up/b"),
            ("far", "a/up/.."),
            ("root", "/etc"),
            ("hooks", "a/../.GIT/hooks"),
        ];
        let all = links
            .map(|(path, target)| (path.into(), target.into()))
            .into();
        assert_eq!(
            links.map(|(path, _)| escapes(path, &all)),
            [false, false, false, true, true, true]
        );
    }
}
