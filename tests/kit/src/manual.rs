//! The manual's pages, and the shell blocks in them that tests run.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// Returns the top directory of the repository.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .unwrap()
}

/// Returns the path and the text of each Markdown file at the top of the repository, or anywhere
/// under `docs`. The paths are relative to the top.
pub fn pages() -> Vec<(String, String)> {
    let top = root();
    let docs = top.join("docs");
    let mut directories = vec![top.clone()];
    let mut pages = Vec::new();

    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() && path.starts_with(&docs) {
                directories.push(path);
            } else if path.extension().is_some_and(|ending| ending == "md") {
                let name = path.strip_prefix(&top).unwrap().display().to_string();
                pages.push((name, fs::read_to_string(path).unwrap()));
            }
        }
    }
    pages
}

/// Returns the text of one page, given its path from the top of the repository.
pub fn page(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

/// Returns each fenced block of a page: the words after its opening fence, and its text.
pub fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("\n```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap())
        .collect()
}

/// Returns the text of the shell block that is marked `test=NAME`. The manual must have exactly
/// one.
#[track_caller]
pub fn guide(name: &str) -> String {
    let pages = pages();
    let mark = format!("sh test={name}");
    let found: Vec<_> = pages
        .iter()
        .flat_map(|(_, page)| blocks(page))
        .filter(|(info, _)| *info == mark)
        .collect();
    assert_eq!(found.len(), 1, "blocks that are marked {mark}");
    found[0].1.into()
}

/// Returns the guide's commands for approving a first pull request. `DIGEST` is filled in as a
/// reader would fill it in, from the output of `cordon show`.
pub fn approval() -> String {
    guide("approve").replace(
        "DIGEST",
        r#""$(cordon show acme/app#1 | grep -oE '\b[0-9a-f]{64}\b' | head -n 1)""#,
    )
}
