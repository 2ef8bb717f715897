//! Parts a change into its tests and its code.

use std::collections::BTreeSet;

use super::{
    manifest, signs,
    test_paths::{TestPaths, holds_cases},
};

/// One file that a change adds, alters or deletes. A rename is a deletion and an addition.
pub struct FileChange {
    pub path: String,
    /// The text on the base, or `None` for a new file. A binary or very large file has no lines.
    pub before: Option<String>,
    /// The text with the change, or `None` for a deleted file.
    pub after: Option<String>,
    /// One of the two versions was too large to read.
    pub is_too_large: bool,
}

/// The two parts of a change, and what their text says about the tests.
#[derive(Debug, Default)]
pub struct Split {
    /// For each file of the change, in order: true if it belongs to the tests.
    pub is_a_test: Vec<bool>,
    /// The test files that the change touches in any way.
    pub(super) test_files: Vec<String>,
    /// The test files in which lines were changed or removed.
    pub(super) rewritten: Vec<String>,
    /// The files of code whose own tests change.
    pub(super) shared: Vec<String>,
    /// In one of the `shared` files, lines of a test were changed or removed.
    pub(super) rewrites_shared_tests: bool,
    /// The tests, and the files of tests, that the text no longer has.
    pub(super) gone: Vec<String>,
    /// The files that get a mark which skips tests.
    pub(super) skipping: Vec<String>,
    pub(super) adds_an_assertion: bool,
    pub(super) adds_a_test: bool,
    /// The change alters or drops an assertion of the base's, or adds an early return.
    pub(super) may_assert_less: bool,
    /// A test uses a function or a type that the change's code brings.
    pub(super) tests_use_a_new_name: bool,
}

impl Split {
    /// Sorts `files` into tests and code.
    pub fn of(files: &[FileChange], paths: &TestPaths) -> Self {
        // Rust compiles a module only if its parent names it, so the two cannot be run apart.
        let is_a_test_module =
            |file: &FileChange| file.is_a_rust_module() && paths.cover(&file.path);
        let modules_come_or_go = files
            .iter()
            .any(|file| is_a_test_module(file) && (file.before.is_none() || file.after.is_none()));

        let mut split = Self::default();
        let mut tests_before = Vec::new();
        let mut tests_after = Vec::new();
        for file in files {
            let is_bound_to_code = modules_come_or_go && is_a_test_module(file);
            let is_a_test = file.is_a_test(paths) && !is_bound_to_code;
            let (before, after) = file.tests(is_a_test || is_bound_to_code);

            split.add(file, is_a_test, &before, &after);
            tests_before.push(before);
            tests_after.push(after);
        }

        let names_after: BTreeSet<_> = tests_after
            .iter()
            .flat_map(|tests| signs::test_names(tests))
            .collect();
        for (file, before) in files.iter().zip(&tests_before) {
            split.gone.extend(file.gone(before, &names_after, files));
        }
        let before = tests_before.join("\n");
        let after = tests_after.join("\n");
        split.adds_a_test = signs::adds_a_test(&before, &after);
        split.may_assert_less =
            !before.trim().is_empty() && signs::may_assert_less(&before, &after);
        split.tests_use_a_new_name = split.uses_a_new_name(files);
        split
    }

    /// Returns true if the change has a file that belongs to the tests.
    pub fn has_tests(&self) -> bool {
        self.is_a_test.contains(&true)
    }

    /// Returns true if the change has a file that belongs to the code.
    pub fn has_code(&self) -> bool {
        self.is_a_test.contains(&false)
    }

    fn uses_a_new_name(&self, files: &[FileChange]) -> bool {
        let mut words_of_tests = BTreeSet::new();
        let mut new_names = Vec::new();
        for (file, is_a_test) in files.iter().zip(&self.is_a_test) {
            let before = file.before.as_deref().unwrap_or_default();
            let after = file.after.as_deref().unwrap_or_default();
            if *is_a_test {
                words_of_tests.extend(signs::words(after));
            } else {
                new_names.extend(signs::new_names(before, after));
            }
        }
        new_names.iter().any(|name| words_of_tests.contains(name))
    }

    /// Notes one file. `before` and `after` are the tests in it.
    fn add(&mut self, file: &FileChange, is_a_test: bool, before: &str, after: &str) {
        let path = || file.path.clone();
        let is_rewritten = !signs::only_adds_lines(before, after);
        self.is_a_test.push(is_a_test);

        if is_a_test {
            self.test_files.push(path());
            self.rewritten.extend(is_rewritten.then(path));
            self.adds_an_assertion |= signs::adds_an_assertion(before, after);
        } else if before != after {
            self.shared.push(path());
            self.rewrites_shared_tests |= is_rewritten;
        }

        // A new test may well be skipped on some platforms.
        if file.before.is_some() && signs::adds_a_skip(before, after) {
            self.skipping.push(path());
        }
    }
}

impl FileChange {
    fn is_a_test(&self, paths: &TestPaths) -> bool {
        let is_about_dependencies = match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                manifest::changes_only_the_code(&self.path, before, after)
            }
            _ => false,
        };
        paths.is_written(&self.path) || (paths.cover(&self.path) && !is_about_dependencies)
    }

    fn is_a_rust_module(&self) -> bool {
        self.path.ends_with(".rs") && self.path.split('/').any(|part| part == "src")
    }

    /// Returns the text of the file's tests, before and after the change.
    fn tests(&self, is_all_tests: bool) -> (String, String) {
        let tests_in = |text: &Option<String>| {
            let text = text.as_deref().unwrap_or_default();
            if is_all_tests {
                text.to_owned()
            } else {
                signs::inline_tests(&self.path, text)
            }
        };
        (tests_in(&self.before), tests_in(&self.after))
    }

    /// Returns the tests of this file that no file of the change has any more.
    fn gone(&self, before: &str, names_after: &BTreeSet<&str>, all: &[Self]) -> Vec<String> {
        if self.is_too_large && self.before.is_some() && holds_cases(&self.path) {
            return vec![format!("{}: too large to tell which", self.path)];
        }

        let names = signs::test_names(before);
        let has_moved = || all.iter().any(|other| other.after == self.before);
        if names.is_empty() && self.after.is_none() && holds_cases(&self.path) && !has_moved() {
            return vec![self.path.clone()];
        }

        let lost = names.difference(names_after);
        lost.map(|name| format!("{}: {name}", self.path)).collect()
    }
}
