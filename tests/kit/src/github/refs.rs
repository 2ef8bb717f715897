//! The API's view of a repository's branches and tags.

use serde_json::json;

use super::{Repository, rest::not_found, server::Answer};

/// Describes the branch with this very name.
pub fn branch_tip(repo: &Repository, branch: &str) -> Answer {
    let name = format!("refs/heads/{branch}");
    let Ok(sha) = std::fs::read_to_string(repo.git.path.join(".git").join(&name)) else {
        return not_found();
    };

    let object = json!({ "type": "commit", "sha": sha.trim() });
    Answer::json(200, json!({ "ref": name, "object": object }))
}

/// Lists the refs whose names start with `refs/` and then `start`.
pub fn matching_refs(repo: &Repository, start: &str) -> Answer {
    let mut git = crate::repo::isolated("git");
    git.args([
        "for-each-ref",
        "--format=%(objectname) %(objecttype) %(refname)",
    ]);
    let listing = crate::run(git.current_dir(&repo.git.path));

    let matching = listing.lines().filter_map(|line| {
        let [sha, kind, name] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let is_wanted = name.starts_with(&format!("refs/{start}"));
        is_wanted.then(|| json!({ "ref": name, "object": { "sha": sha, "type": kind } }))
    });
    Answer::json(200, matching.collect())
}
