//! A repository's branches, and the names that they leave free for a new branch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::ids::Sha;

/// The tip of each branch of a repository, by the branch's name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Branches(BTreeMap<String, Sha>);

impl Branches {
    /// Returns the commit at the tip of a branch, or `None` if there is no such branch.
    pub fn tip(&self, name: &str) -> Option<&Sha> {
        self.0.get(name)
    }

    /// Returns the branch that keeps git from making a new branch `name` at `commit`, if any does.
    ///
    /// Git stores a name like a path, so `a` and `a/b` cannot both be branches. A branch `name`
    /// that is at `commit` already is no obstacle, since pushing it again changes nothing.
    pub fn obstacle(&self, name: &str, commit: &Sha) -> Option<&str> {
        let directory = format!("{name}/");
        let (found, _) = self.0.iter().find(|(other, tip)| {
            let has_the_name = *other == name && *tip != commit;
            has_the_name || is_above(other, name) || other.starts_with(&directory)
        })?;
        Some(found)
    }

    /// Returns `wanted` if a new branch can have that name, and otherwise the nearest free name.
    pub fn free_name(&self, wanted: &str, commit: &Sha) -> String {
        let mut stem = wanted.to_owned();
        let mut name = stem.clone();
        let mut number = 1;

        while let Some(obstacle) = self.obstacle(&name, commit) {
            if is_above(obstacle, &name) {
                let slash = obstacle.len();
                stem.replace_range(slash..=slash, "-");
                name = stem.clone();
            } else {
                number += 1;
                name = format!("{stem}-{number}");
            }
        }
        name
    }
}

impl FromIterator<(String, Sha)> for Branches {
    fn from_iter<T: IntoIterator<Item = (String, Sha)>>(tips: T) -> Self {
        Self(tips.into_iter().collect())
    }
}

/// Returns true if the branch `upper` has the name of a directory in the path of `name`.
fn is_above(upper: &str, name: &str) -> bool {
    let rest = name.strip_prefix(upper);
    rest.is_some_and(|rest| rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sha(digit: &str) -> Sha {
        digit.repeat(40).try_into().unwrap()
    }

    #[test]
    fn a_name_changes_only_as_far_as_other_branches_force_it_to() {
        let cases: [(&[&str], &str); 8] = [
            (&["main", "a/other", "a/b/c-", "a/b/cd", "ab"], "a/b/c"),
            (&["a"], "a-b/c"),
            (&["a/b"], "a/b-c"),
            (&["a", "a-b"], "a-b-c"),
            (&["a/b/c"], "a/b/c-2"),
            (&["a/b/c/d"], "a/b/c-2"),
            (&["a/b/c", "a/b/c-2/d"], "a/b/c-3"),
            (&["a", "a-b/c"], "a-b/c-2"),
        ];
        for (names, free) in cases {
            let tips = names.iter().map(|name| (name.to_string(), sha("1")));
            let branches = Branches::from_iter(tips);
            assert_eq!(branches.free_name("a/b/c", &sha("2")), free, "{names:?}");
        }
    }

    #[test]
    fn a_branch_that_is_at_the_commit_already_keeps_its_name() {
        let branches = Branches::from_iter([("a/b".into(), sha("1"))]);
        assert_eq!(branches.free_name("a/b", &sha("1")), "a/b");
    }
}
