//! Suggests settings for a Python project, by the tool and the files that list its dependencies.

use toml::Value;

use super::{reports, settings::Language};
use crate::commands::init::tree::Tree;

const PROJECT_FILES: [&str; 3] = ["pyproject.toml", "setup.py", "Pipfile"];
/// The other files that decide what is installed.
const VERSION_FILES: [&str; 4] = ["setup.cfg", "uv.lock", "poetry.lock", "Pipfile.lock"];
/// The usual files of requirements for running a project, and for testing it.
const REQUIREMENTS: [&str; 12] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements-test.txt",
    "requirements_test.txt",
    "test-requirements.txt",
    "requirements/base.txt",
    "requirements/dev.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "tests/requirements.txt",
];
/// The usual names of the extra or the group with what the tests need. The narrowest come first.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

/// Returns the settings for a checkout, or `None` if it has no Python project.
pub fn detect(tree: Tree<'_>) -> Option<Language> {
    if !tree.has_any(&PROJECT_FILES) && !tree.has_any(&REQUIREMENTS) {
        return None;
    }
    let project = tree.toml("pyproject.toml");

    // Each of these tools is told to keep its environment in the workspace, which outlasts `setup`.
    let setup;
    let runner;
    if tree.has("uv.lock") {
        let extra = test_extra(&project).map(|name| format!(" --extra {name}"));
        let group = test_group(&project).map(|name| format!(" --group {name}"));
        setup = format!(
            "pip install --user uv && uv sync{}{} && uv pip install pytest",
            extra.unwrap_or_default(),
            group.unwrap_or_default()
        );
        runner = "uv run --no-sync ";
    } else if tree.has("poetry.lock") || at(&project, &["tool", "poetry"]).is_some() {
        setup = "pip install --user poetry && POETRY_VIRTUALENVS_IN_PROJECT=1 poetry install \
                 && poetry run pip install pytest"
            .into();
        runner = "poetry run ";
    } else if tree.has("Pipfile") {
        setup = "pip install --user pipenv && PIPENV_VENV_IN_PROJECT=1 pipenv install --dev \
                 && pipenv run pip install pytest"
            .into();
        runner = "pipenv run ";
    } else {
        setup = pip_install(tree, &project);
        runner = "";
    }

    let verify = format!("{runner}{}", test_command(tree, &project));
    let files = tree.existing(&[&PROJECT_FILES[..], &VERSION_FILES, &REQUIREMENTS].concat());
    let language = Language::new("Python", "python:3", "@pypi", &setup, &verify).cached_by(files);
    Some(language.with_version(tree.version_in(".python-version", 2)))
}

/// Returns the command with which pip installs the project, its requirements and pytest.
fn pip_install(tree: Tree<'_>, project: &Value) -> String {
    let mut command = String::from("pip install --user");

    // A `pyproject.toml` may hold only the settings of tools, and pip cannot install that.
    let is_a_package = tree.has("setup.py")
        || project.get("build-system").is_some()
        || project.get("project").is_some();
    if is_a_package {
        // An editable install lets the tests see the agent's changes.
        command += " --editable .";
        if let Some(extra) = test_extra(project) {
            command += &format!("[{extra}]");
        } else if project.get("project").is_none() {
            // The extras are in code, which is not read. Pip only warns of one that is absent.
            command += &format!("[{}]", TEST_GROUPS.join(","));
        }
    }

    if let Some(group) = test_group(project) {
        // The option came with pip 25.1, which is newer than the pip of many images.
        command =
            format!("pip install --user --upgrade pip && python -m {command} --group {group}");
    }
    for file in REQUIREMENTS.into_iter().filter(|file| tree.has(file)) {
        command += &format!(" -r {file}");
    }
    command + " pytest"
}

fn test_command(tree: Tree<'_>, project: &Value) -> String {
    let is_set_up_for_pytest =
        tree.has_any(&["pytest.ini", "conftest.py"]) || at(project, &["tool", "pytest"]).is_some();
    if tree.has("manage.py") && !is_set_up_for_pytest {
        "python manage.py test".into()
    } else {
        format!("python -m pytest {}", reports::PYTEST)
    }
}

fn test_extra(project: &Value) -> Option<&'static str> {
    name_for_tests(at(project, &["project", "optional-dependencies"])?)
}

fn test_group(project: &Value) -> Option<&'static str> {
    name_for_tests(project.get("dependency-groups")?)
}

fn name_for_tests(groups: &Value) -> Option<&'static str> {
    TEST_GROUPS
        .into_iter()
        .find(|name| groups.get(name).is_some())
}

/// Returns the value at a path of keys.
fn at<'a>(value: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().try_fold(value, |value, key| value.get(key))
}
