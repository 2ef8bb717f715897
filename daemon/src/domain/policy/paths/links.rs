//! Follows a symbolic link through a git tree, as the kernel would.

use std::collections::HashMap;

/// The kernel gives up after this many links.
const MAX_LINKS: usize = 40;

/// Returns true if the link at `path` leads out of the tree, or into `.git`.
///
/// `links` has every link of the tree, with its target. A loop of links leads nowhere.
pub fn escapes(path: &str, links: &HashMap<String, String>) -> bool {
    let mut walked: Vec<&str> = Vec::new();
    // The next name is at the end.
    let mut to_walk: Vec<&str> = path.rsplit('/').collect();
    let mut followed = 0;

    while let Some(name) = to_walk.pop() {
        match name {
            "" | "." => continue,
            ".." if walked.is_empty() => return true,
            ".." => {
                walked.pop();
                continue;
            }
            _ if name.eq_ignore_ascii_case(".git") => return true,
            _ => walked.push(name),
        }

        let Some(target) = links.get(&walked.join("/")) else {
            continue;
        };
        followed += 1;
        if followed > MAX_LINKS {
            return false;
        }
        if target.starts_with('/') {
            return true;
        }
        walked.pop();
        to_walk.extend(target.rsplit('/'));
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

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
