//! Tests what is suggested for the usual layouts of each language.

use std::{fs, process::Command};

use serde_json::json;

use super::{Language, detect};

/// Returns the main language of a checkout with these files, each a path and its text.
fn main_language(files: &[(&str, &str)]) -> Language {
    let checkout = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let file = checkout.path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    detect(checkout.path()).remove(0)
}

#[track_caller]
fn assert_setup(files: &[(&str, &str)], expected: &str) {
    assert_eq!(main_language(files).setup.join(" "), expected);
}

#[test]
fn pip_installs_the_project_only_if_it_is_a_package() {
    let requirements = ("requirements.txt", "");
    let only_requirements = "pip install --user -r requirements.txt pytest";
    assert_setup(&[requirements], only_requirements);
    assert_setup(
        &[requirements, ("pyproject.toml", "[tool.ruff]")],
        only_requirements,
    );
    assert_setup(
        &[("setup.py", ""), ("requirements/test.txt", "")],
        "pip install --user --editable .[test,tests,testing,dev] -r requirements/test.txt pytest",
    );

    let extras = "\u{feff}[project.optional-dependencies]\r\ndev = []\r\ntests = []\r\n";
    assert_setup(
        &[("pyproject.toml", extras)],
        "pip install --user --editable .[tests] pytest",
    );
    assert_setup(
        &[("pyproject.toml", "[project]\n[dependency-groups]\ndev = []")],
        "sh -c pip install --user --upgrade pip && python -m pip install --user --editable . \
         --group dev pytest",
    );
}

#[test]
fn the_tests_run_with_the_projects_own_tool() {
    for (marker, project, expected) in [
        (
            "uv.lock",
            "pyproject.toml",
            "uv run --no-sync python -m pytest",
        ),
        (
            "poetry.lock",
            "pyproject.toml",
            "poetry run python -m pytest",
        ),
        ("Pipfile.lock", "Pipfile", "pipenv run python -m pytest"),
        ("manage.py", "requirements.txt", "python manage.py test"),
        ("pnpm-lock.yaml", "package.json", "npx --yes pnpm test"),
        ("yarn.lock", "package.json", "npx --yes yarn test"),
        ("pom.xml", "package.json", "mvn --batch-mode test"),
        (
            "build.gradle.kts",
            "package.json",
            "gradle --no-daemon test",
        ),
    ] {
        let language = main_language(&[(marker, ""), (project, "")]);
        let verify = language.verify.join(" ");
        let command = verify.trim_start_matches("sh -c ");
        assert!(command.starts_with(expected), "{verify}");
    }
}

#[test]
fn a_report_is_asked_only_of_a_runner_that_can_write_one() {
    let script = |test: &str| json!({ "scripts": { "test": test } }).to_string();
    let vitest = script("tsc && vitest run");
    let node = script("node --test test/*.js");
    let gotestsum = "tool (\r\n\tgotest.tools/gotestsum\r\n)";

    let with_a_report: [(&[(&str, &str)], &str); 6] = [
        (&[("setup.py", "")], "pytest --junitxml="),
        (&[("package.json", &vitest)], "npm run test -- --reporter="),
        (
            &[("package.json", &vitest), ("pnpm-lock.yaml", "")],
            "pnpm run test --reporter=",
        ),
        (&[("package.json", &node)], "--test-reporter=junit"),
        (&[("go.mod", gotestsum)], "gotestsum --junitfile="),
        (
            &[("Cargo.toml", "[workspace]"), (".config/nextest.toml", "")],
            "cargo nextest run --workspace",
        ),
    ];
    for (files, option) in with_a_report {
        let verify = main_language(files).verify;
        assert_eq!(verify[..2], ["sh", "-c"]);
        assert!(verify[2].contains(option), "{verify:?}");
        assert!(verify[2].contains("$CORDON_TEST_REPORT"), "{verify:?}");
    }

    let without: [&[(&str, &str)]; 8] = [
        &[("package.json", &script("jest"))],
        &[("package.json", &script("vitest run && eslint ."))],
        &[("package.json", &script("vitest run; eslint ."))],
        &[("package.json", &script("node --test --test-reporter=dot"))],
        &[("package.json", &script("node --test a && node --test b"))],
        &[("package.json", &node), (".nvmrc", "16")],
        &[(
            "go.mod",
            "require gotest.tools/gotestsum v1.13.0 // indirect",
        )],
        &[("Cargo.toml", "")],
    ];
    for files in without {
        let verify = main_language(files).verify.join(" ");
        assert!(!verify.contains("CORDON_TEST_REPORT"), "{verify}");
    }
}

#[test]
fn the_reports_of_all_modules_are_joined_and_the_runners_status_is_kept() {
    for (project, runner, directory) in [
        ("pom.xml", "mvn", "target/surefire-reports"),
        ("build.gradle", "gradle", "build/test-results/test"),
    ] {
        let verify = main_language(&[(project, "")]).verify.remove(2);
        let checkout = tempfile::tempdir().unwrap();
        let report = checkout.path().join("report.xml");
        let status_after = |build: &str| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("{runner}() {{ {build}; }}; {verify}")]);
            shell.env("CORDON_TEST_REPORT", &report);
            shell.current_dir(&checkout).status().unwrap().code()
        };

        assert_eq!(status_after("return 2"), Some(2));
        assert!(!report.exists());

        let write_reports = format!(
            "for it in {directory} 'a module/{directory}'; do \
             mkdir -p \"$it\"; printf '<a/>' >\"$it/TEST-a.xml\"; done"
        );
        for status in [0, 1] {
            let build = format!("{write_reports}; return {status}");
            assert_eq!(status_after(&build), Some(status));
            assert_eq!(fs::read_to_string(&report).unwrap(), "<a/><a/>");
        }
    }
}

#[test]
fn the_cache_is_keyed_by_the_main_languages_files_that_exist() {
    let cases: [(&[&str], &[&str]); 7] = [
        (&["Cargo.toml"], &["package.json"]),
        (&["Cargo.toml", "Cargo.lock"], &[]),
        (&["go.mod", "go.sum"], &["yarn.lock"]),
        (&["pom.xml"], &[]),
        (&["build.gradle.kts", "gradle/libs.versions.toml"], &[]),
        (&["pyproject.toml", "uv.lock", "requirements/test.txt"], &[]),
        (&["package.json", "pnpm-lock.yaml"], &["README.md"]),
    ];
    for (keys, others) in cases {
        let files: Vec<_> = keys.iter().chain(others).map(|file| (*file, "")).collect();
        assert_eq!(main_language(&files).setup_cache, keys);
    }
}

#[test]
fn npm_needs_a_lock_file_for_a_clean_install() {
    let package = ("package.json", "");
    assert_setup(&[package], "npm install");
    assert_setup(&[package, ("package-lock.json", "")], "npm ci");
}

#[test]
fn the_image_has_the_version_that_the_project_names() {
    let wrapper = "gradle/wrapper/gradle-wrapper.properties";
    let address = "distributionUrl=https\\://gradle.test/gradle-8.10.2-bin.zip\r\n";
    for (project, file, text, image) in [
        ("setup.py", ".python-version", "3.11.7\n", "python:3.11"),
        ("setup.py", ".python-version", "my-venv\n", "python:3"),
        ("package.json", ".nvmrc", "v20.11.0\r\n", "node:20"),
        ("package.json", ".nvmrc", "lts/*\n", "node:lts"),
        ("build.gradle", wrapper, address, "gradle:8.10.2"),
    ] {
        let language = main_language(&[(project, ""), (file, text)]);
        assert_eq!(language.image, format!("docker.io/library/{image}"));
    }
}
