//! The manual's pages, and the shell blocks in them that tests run.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .unwrap()
}

/// Each Markdown file for people, by its path from the top, with its text.
pub fn pages() -> Vec<(String, String)> {
    let files = ["", "docs"]
        .into_iter()
        .flat_map(|directory| fs::read_dir(root().join(directory)).unwrap());
    let files = files
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    files
        .map(|path| {
            (
                path.strip_prefix(root()).unwrap().display().to_string(),
                fs::read_to_string(path).unwrap(),
            )
        })
        .collect()
}

pub fn page(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

/// The fenced blocks of a page, each with the words after its opening fence.
pub fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("\n```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap())
        .collect()
}

/// The one block that is marked `test=NAME`.
#[track_caller]
pub fn guide(name: &str) -> String {
    let (pages, mark) = (pages(), format!("sh test={name}"));
    let found: Vec<_> = pages
        .iter()
        .flat_map(|(_, page)| blocks(page))
        .filter(|(info, _)| *info == mark)
        .collect();
    assert_eq!(found.len(), 1, "blocks that are marked {mark}");
    found[0].1.into()
}

/// The guide's commands for a first pull request, with the digest that a reader would copy from `show`.
pub fn approval() -> String {
    guide("approve").replace(
        "DIGEST",
        r#""$(cordon show acme/app#1 | grep -oE '\b[0-9a-f]{64}\b' | head -n 1)""#,
    )
}
