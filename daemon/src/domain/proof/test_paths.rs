//! Which files are tests. That includes whatever decides which tests run and how they are judged.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::policy::paths::patterns::Patterns;

/// Files that hold test cases. The patterns are read as in `.gitignore`.
const CASES: &str = "
    test_* test-* test.* tests.* *_test.* *_tests.* *-test.* *_unittest.* *.test.* *.spec.*
    *_spec.rb *_spec.lua *.cy.js *.cy.ts *Test.* *Tests.* *Spec.scala *Spec.groovy *Spec.hs *IT.java
    *.t *.bats *.feature *.phpt";

/// Directories of tests, and the data that tests compare with.
const DATA: &str = "
    test tests Test Tests *.Tests *.Test /testing testsuite unittests /spec /specs __tests__
    __mocks__ __snapshots__ __fixtures__ snapshots testdata fixtures e2e cypress androidTest
    integrationTest *.snap *.golden";

/// The settings of test runners, and the files that a runner loads before any test.
const RUNNERS: &str = "
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py
    setup.cfg pyproject.toml .coveragerc sitecustomize.py usercustomize.py *.pth /pytest.py /pytest
    /unittest.py /unittest
    package.json .npmrc jest.config.* jest.setup.* vitest.* vite.config.* .mocharc* karma.conf.*
    playwright.config.* cypress.config.* ava.config.* setupTests.* .nycrc* bunfig.toml deno.json*
    Cargo.toml .cargo nextest.toml
    pom.xml .mvn mvnw gradlew *.gradle *.gradle.kts junit-platform.properties testng.xml build.sbt
    .rspec Rakefile phpunit.xml* *.runsettings CTestConfig.cmake CTestCustom.cmake
    runtests* run_tests* run-tests*";

/// The files that a program reads to learn what to run.
const SETTINGS_OF: [(&str, &str); 5] = [
    ("make", "Makefile makefile GNUmakefile *.mk"),
    ("just", "justfile Justfile .justfile"),
    ("task", "Taskfile.yml Taskfile.yaml"),
    ("ctest", "CMakeLists.txt"),
    ("meson", "meson.build"),
];

static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(.*/)?(\.|source|(ba|da|z|a)?sh|python[0-9.]*|node|ruby|perl|php|lua)$")
        .expect("the pattern is valid")
});

static CASE_FILES: LazyLock<Patterns> = LazyLock::new(|| built_in(&[CASES]));
static TEST_CODE: LazyLock<Patterns> = LazyLock::new(|| built_in(&[CASES, DATA]));
static RUNNER_FILES: LazyLock<Patterns> = LazyLock::new(|| built_in(&[RUNNERS]));

/// The test files of one repository.
pub struct TestPaths {
    /// The operator's `test_paths`.
    written: Patterns,
    /// Those of the `test_paths` that start with `!`, and so name code.
    code: Patterns,
    /// The scripts and the settings that `verify` runs.
    of_verify: Patterns,
    scripts: Vec<String>,
}

impl TestPaths {
    /// Returns the built-in patterns, the `written` ones, and the scripts that `verify` names.
    pub fn new(written: &[String], verify: &[String]) -> Result<Self, globset::Error> {
        let code = written.iter().filter_map(|path| path.strip_prefix('!'));
        let tests = written.iter().filter(|path| !path.starts_with('!'));

        let scripts = programs_of(verify);
        let runs = |program: &str| scripts.iter().any(|run| run == program);
        let settings: Vec<_> = SETTINGS_OF
            .into_iter()
            .filter_map(|(program, files)| runs(program).then_some(files))
            .collect();

        Ok(Self {
            written: Patterns::allowed(tests.cloned().collect())?,
            code: Patterns::allowed(code.map(Into::into).collect())?,
            of_verify: built_in(&settings),
            scripts,
        })
    }

    /// Returns true if the operator's `test_paths` names this file as a test.
    pub(super) fn is_written(&self, path: &str) -> bool {
        self.written.cover(path) && !self.code.cover(path)
    }

    /// Returns true if the file is a test, a test's data, or a setting of the tests' runner.
    pub(super) fn cover(&self, path: &str) -> bool {
        let is_a_test = self.written.cover(path)
            || TEST_CODE.cover(path)
            || RUNNER_FILES.cover(path)
            || self.of_verify.cover(path)
            || self.scripts.iter().any(|script| script == path);
        is_a_test && !self.code.cover(path)
    }
}

/// Returns true if the file's own name says that it holds test cases.
pub(super) fn holds_cases(path: &str) -> bool {
    let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_a_script_of_tests = ["test", "tests"].contains(&directory) && name.ends_with(".sh");
    is_a_script_of_tests || CASE_FILES.cover(name)
}

fn built_in(lists: &[&str]) -> Patterns {
    let patterns = lists.iter().flat_map(|list| list.split_whitespace());
    Patterns::allowed(patterns.map(Into::into).collect()).expect("the built-in patterns are valid")
}

/// Returns the programs and the scripts that `command` runs, with no `./` before them.
///
/// A program whose output goes on to another one is left out. That is the code under test.
fn programs_of(command: &[String]) -> Vec<String> {
    let is_a_preamble = |word: &&String| word.contains('=') || ["env", "exec"].contains(&&***word);
    let mut words = command.iter().skip_while(is_a_preamble);
    let Some(program) = words.next() else {
        return Vec::new();
    };
    if !INTERPRETER.is_match(program) {
        return vec![program.trim_start_matches("./").into()];
    }

    let words: Vec<_> = words.collect();
    let options = words.iter().take_while(|word| word.starts_with('-'));
    let has_the_script_inline = options.clone().any(|option| option.ends_with('c'));
    match words.get(options.count()) {
        Some(script) if has_the_script_inline => programs_of_a_script(script),
        Some(file) => vec![file.trim_start_matches("./").into()],
        None => Vec::new(),
    }
}

fn programs_of_a_script(script: &str) -> Vec<String> {
    let script = script.replace("&&", ";").replace("||", ";");
    script
        .split([';', '\n'])
        .filter(|command| !command.contains('|') || command.contains("| tee"))
        .filter_map(|command| shell_words::split(command).ok())
        .flat_map(|command| programs_of(&command))
        .collect()
}
