//! The rules for the structure of the code. Each returns one line for each place that breaks it.

use std::{
    collections::{BTreeSet, VecDeque},
    path::Path,
};

use super::sources::{SourceFile, parse_crate};

/// The daemon's folders. Each may import only those before it. Top-level files come after them all.
const FOLDER_ORDER: [&str; 13] = [
    "domain", "os", "config", "store", "git", "sandbox", "state", "forge", "gateway", "harness",
    "runner", "rpc", "admin",
];

/// Imports that the order would allow, but that are forbidden: who imports, and what.
const FORBIDDEN: [(&str, &str); 8] = [
    ("git", "store"),
    ("sandbox", "store"),
    ("state", "store"),
    ("forge", "store"),
    ("gateway", "store"),
    ("harness", "store"),
    ("forge::github", "forge::gitea"),
    ("forge::gitea", "forge::github"),
];

/// A rule takes the files of one crate, and returns its findings.
pub type Rule = fn(&[SourceFile]) -> Vec<String>;

/// Applies a rule to the library and to the program in `directory` of the repository at `top`.
/// It panics if there is neither, so that a crate which moves does not go unchecked.
pub fn apply(rule: Rule, top: &Path, directory: &str) -> Vec<String> {
    let root_files: Vec<_> = ["lib.rs", "main.rs"]
        .into_iter()
        .map(|name| Path::new(directory).join(name))
        .filter(|root_file| top.join(root_file).exists())
        .collect();
    assert!(!root_files.is_empty(), "there is no crate in {directory}");

    root_files
        .iter()
        .flat_map(|root_file| rule(&parse_crate(top, root_file)))
        .collect()
}

/// Finds files that import each other in a circle. Each import that is part of any circle appears
/// in the shortest such circle.
pub fn import_circles(files: &[SourceFile]) -> Vec<String> {
    let mut circles = BTreeSet::new();
    for (importer, file) in files.iter().enumerate() {
        for &imported in file.imports.keys() {
            if let Some(mut circle) = shortest_chain(files, imported, importer) {
                // A circle is the same wherever it starts.
                let first = (0..circle.len()).min_by_key(|&at| circle[at]).unwrap();
                circle.rotate_left(first);
                circles.insert(circle);
            }
        }
    }

    circles
        .iter()
        .map(|circle| describe_circle(files, circle))
        .collect()
}

/// Returns the shortest chain of imports from `start` to `end`, with both of those files in it.
fn shortest_chain(files: &[SourceFile], start: usize, end: usize) -> Option<Vec<usize>> {
    let mut seen = BTreeSet::from([start]);
    let mut chains = VecDeque::from([vec![start]]);

    while let Some(chain) = chains.pop_front() {
        let last = chain[chain.len() - 1];
        if last == end {
            return Some(chain);
        }
        for &next in files[last].imports.keys() {
            let is_new = seen.insert(next);
            if is_new {
                chains.push_back([&chain[..], &[next]].concat());
            }
        }
    }
    None
}

fn describe_circle(files: &[SourceFile], circle: &[usize]) -> String {
    let mut line = String::new();
    for (at, &index) in circle.iter().enumerate() {
        let file = &files[index];
        let next = circle[(at + 1) % circle.len()];
        line += &format!("{} ({}) -> ", file.name, file.imports[&next]);
    }
    line + &files[circle[0]].name
}

/// Finds the daemon's files that are in an unknown folder, or that import a folder which they must
/// not.
pub fn folder_violations(files: &[SourceFile]) -> Vec<String> {
    let mut findings = Vec::new();
    for file in files {
        let is_in_a_folder = file.module.len() > 1 || file.name.ends_with("/mod.rs");
        if is_in_a_folder && rank(file) == FOLDER_ORDER.len() {
            findings.push(format!(
                "{}: the folder {} has no place in FOLDER_ORDER",
                file.name, file.module[0]
            ));
        }

        for (&index, path) in &file.imports {
            if let Some(reason) = objection(file, &files[index]) {
                findings.push(format!("{} imports {path}, but {reason}", file.name));
            }
        }
    }
    findings
}

/// Returns the rule that forbids `importer` to import `imported`, if there is one.
fn objection(importer: &SourceFile, imported: &SourceFile) -> Option<String> {
    if rank(imported) > rank(importer) {
        let later = FOLDER_ORDER.get(rank(imported)).copied();
        let later = later.unwrap_or(&imported.name);
        return Some(format!("{later} comes after {}", importer.module[0]));
    }

    let (from, to) = FORBIDDEN
        .iter()
        .find(|(from, to)| is_within(importer, from) && is_within(imported, to))?;
    Some(format!("{from} must not import {to}"))
}

/// Returns the place of a file's folder in `FOLDER_ORDER`, or the place after the last.
fn rank(file: &SourceFile) -> usize {
    FOLDER_ORDER
        .iter()
        .position(|folder| is_within(file, folder))
        .unwrap_or(FOLDER_ORDER.len())
}

fn is_within(file: &SourceFile, module: &str) -> bool {
    let module: Vec<_> = module.split("::").map(String::from).collect();
    file.module.starts_with(&module)
}

/// Finds public items with no doc comment. The `missing_docs` lint sees only those that a crate
/// exports.
pub fn undocumented_items(files: &[SourceFile]) -> Vec<String> {
    let mut findings = Vec::new();
    for file in files {
        for item in &file.undocumented {
            findings.push(format!("{}: {item} has no doc comment", file.name));
        }
    }
    findings
}
