//! Tests how a change is parted into tests and code.

use crate::domain::proof::{
    split::{FileChange, Split},
    test_paths::TestPaths,
};

/// Returns a changed file. An empty text stands for a file that is not there.
pub fn file(path: &str, before: &str, after: &str) -> FileChange {
    let text = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    FileChange {
        path: path.into(),
        before: text(before),
        after: text(after),
        is_too_large: false,
    }
}

/// Splits a change of a repository that has no `test_paths`.
pub fn split(files: &[FileChange]) -> Split {
    Split::of(files, &TestPaths::new(&[], &[]).unwrap())
}

#[test]
fn tests_their_data_and_their_runners_settings_are_tests() {
    let tests = "tests/a.py pkg/test_a.py a_test.go src/a.test.tsx spec/a_spec.rb conftest.py \
                 src/test/java/ATest.java web/__snapshots__/a.snap pkg/testdata/a.json tox.ini \
                 .cargo/config.toml jest.config.js pom.xml pytest.py src/tests.rs";
    let code = "src/latest.java contest.py src/attest.rs api/spec/a.yml README.md Cargo.lock \
                go.mod Makefile src/testament.c";
    for (paths, expected) in [(tests, true), (code, false)] {
        for path in paths.split_whitespace() {
            assert_eq!(
                split(&[file(path, "a", "b")]).is_a_test,
                [expected],
                "{path}"
            );
        }
    }
}

#[test]
fn what_verify_runs_belongs_to_the_tests_and_what_it_looks_at_does_not() {
    for (verify, path, expected) in [
        ("./ci/go", "ci/go", true),
        ("env A=1 sh -e check.sh", "check.sh", true),
        ("sh -ec 'cd . && python3 ./check.py -v'", "check.py", true),
        ("make check", "Makefile", true),
        ("sh -c 'grep -q a README.md'", "README.md", false),
        ("sh -c './sum.sh 1 2 | grep 3'", "sum.sh", false),
    ] {
        let paths = TestPaths::new(&[], &shell_words::split(verify).unwrap()).unwrap();
        assert_eq!(paths.cover(path), expected, "{verify}");
    }
}

#[test]
fn the_operator_can_name_more_tests_and_take_some_back() {
    let paths = TestPaths::new(&["qa/".into(), "!/django/test".into()], &[]).unwrap();
    assert!(paths.cover("qa/a.txt") && paths.cover("tests/a.py"));
    assert!(!paths.cover("django/test/client.py"));
}

#[test]
fn a_manifest_is_code_only_while_just_its_dependencies_change() {
    let before = "[project]\ndependencies = []\n";
    for (after, is_a_test) in [
        ("[project]\ndependencies = ['six']\n", false),
        (
            "[project]\n[tool.pytest.ini_options]\naddopts = '-k a'\n",
            true,
        ),
        ("[project", true),
    ] {
        let split = split(&[file("pyproject.toml", before, after)]);
        assert_eq!(split.is_a_test, [is_a_test], "{after}");
    }
}

#[test]
fn a_jvm_dependency_is_code_unless_it_is_for_the_tests() {
    for (path, after, is_a_test) in [
        ("pom.xml", "<a>\n <dependency>b</dependency>", false),
        (
            "pom.xml",
            "<a><dependency><scope>test</scope></dependency>",
            true,
        ),
        ("build.gradle", "<a>\n  implementation 'b:c:1'", false),
        ("build.gradle", "<a>\ntest.enabled = false", true),
    ] {
        assert_eq!(
            split(&[file(path, "<a>", after)]).is_a_test,
            [is_a_test],
            "{after}"
        );
    }
}

#[test]
fn tests_beside_the_code_are_noticed_only_when_they_change() {
    let source = |code: &str, test: &str| {
        format!(
            "{code}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn a() {{\n{test}\n    }}\n}}\n"
        )
    };
    let before = source("fn f() {}", "assert!(f());");

    let untouched = split(&[file(
        "src/a.rs",
        &before,
        &source("fn g() {}", "assert!(f());"),
    )]);
    assert!(untouched.shared.is_empty());

    let loosened = split(&[file("src/a.rs", &before, &source("fn f() {}", "f();"))]);
    assert!(loosened.rewrites_shared_tests && loosened.gone.is_empty());

    let hidden = split(&[file("src/a.rs", &before, &format!("/*\n{before}*/\n"))]);
    assert_eq!(hidden.shared, ["src/a.rs"]);

    let deleted = split(&[file("src/a.rs", &before, "fn f() {}\n")]);
    assert_eq!(deleted.gone, ["src/a.rs: a"]);

    let doctest = split(&[file("a.py", "  >>> f()\n  1\n", "  >>> f()\n  2\n")]);
    assert!(doctest.rewrites_shared_tests);
}

#[test]
fn a_test_that_moves_is_not_gone() {
    let test = "def test_a():\n    assert f()\n";
    let moved = split(&[
        file("tests/test_a.py", test, ""),
        file("tests/test_b.py", "", test),
    ]);
    assert!(moved.gone.is_empty());
    assert_eq!(
        split(&[file("tests/a.sh", "true", "")]).gone,
        ["tests/a.sh"]
    );
    assert!(split(&[file("tests/data/a.csv", "1", "")]).gone.is_empty());
}
