//! Checks the structure of the code: imports run one way, as `docs/architecture.md` says, and
//! public items are documented. These tests need no container, and `make check` runs them.

mod examples;
mod rules;
mod sources;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use cordon_testkit::manual::root;

/// The source directories of the product's crates.
const CRATES: [&str; 5] = [
    "daemon/src",
    "console/src",
    "src",
    "proto/src",
    "helper/src",
];

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_no_findings(&CRATES, rules::import_circles);
}

#[test]
fn each_of_the_daemons_folders_imports_only_what_it_may() {
    assert_no_findings(&["daemon/src"], rules::folder_violations);
}

#[test]
fn every_public_item_has_a_doc_comment() {
    assert_no_findings(&CRATES, rules::undocumented_items);
}

#[track_caller]
fn assert_no_findings(directories: &[&str], rule: rules::Rule) {
    let findings: Vec<_> = directories
        .iter()
        .flat_map(|directory| rules::apply(rule, &root(), directory))
        .collect();
    assert!(findings.is_empty(), "\n{}\n", findings.join("\n"));
}

/// Each top-level module of a crate, with the others that it imports. This graph comes from a
/// search of the text for `crate::`, so it includes test code.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_modules_import_each_other() {
    for directory in ["daemon/src", "console/src", "src"] {
        let graph = graph(directory);
        for module in graph.keys() {
            if let Some(cycle) = way_back(&graph, vec![module]) {
                panic!(
                    "{directory} has a cycle: {} -> {module}",
                    cycle.join(" -> ")
                );
            }
        }
    }
}

#[test]
fn the_daemons_lower_modules_know_nothing_of_those_above() {
    let graph = graph("daemon/src");
    assert!(
        graph["domain"].is_empty(),
        "domain imports {:?}",
        graph["domain"]
    );

    for lower in ["git", "forge", "sandbox", "gateway"] {
        for upper in ["runner", "store"] {
            assert!(
                graph.contains_key(upper) && !graph[lower].contains(upper),
                "{lower} imports {upper}"
            );
        }
    }
}

/// Returns `path` with the imports that lead from its end back to its start, if any do.
fn way_back<'a>(graph: &'a Graph, path: Vec<&'a str>) -> Option<Vec<&'a str>> {
    let imports = graph.get(path[path.len() - 1])?;
    if imports.contains(path[0]) {
        return Some(path);
    }
    let mut fresh = imports.iter().filter(|next| !path.contains(&next.as_str()));
    fresh.find_map(|next| way_back(graph, [&path[..], &[next]].concat()))
}

fn graph(directory: &str) -> Graph {
    let mut graph = Graph::new();
    for entry in fs::read_dir(root().join(directory)).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        let code = code_in(&path);
        let imports = code
            .split("crate::")
            .skip(1)
            .flat_map(first_names)
            .filter(|name| *name != module);
        graph
            .entry(module.into())
            .or_default()
            .extend(imports.map(Into::into));
    }

    assert!(
        graph.values().any(|imports| !imports.is_empty()),
        "found no import in {directory}"
    );
    graph
}

fn code_in(path: &Path) -> String {
    if path.is_dir() {
        fs::read_dir(path)
            .unwrap()
            .map(|entry| code_in(&entry.unwrap().path()))
            .collect()
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        fs::read_to_string(path).unwrap()
    } else {
        String::new()
    }
}

/// Returns the first name of each path at the start of `text`: `a` for `a::b`, and `a` and `d` for
/// `{a::{b, c}, d}`.
fn first_names(text: &str) -> Vec<&str> {
    let mut starts = vec![0];
    let mut depth = 0;
    for (at, c) in text.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (depth, c) {
            (0, _) => break,
            (1, '{' | ',') => starts.push(at + 1),
            _ => {}
        }
    }

    let name = |at: usize| {
        text[at..]
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
    };
    starts
        .into_iter()
        .filter_map(name)
        .filter(|name| !name.is_empty())
        .collect()
}
