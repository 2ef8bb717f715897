//! Takes real projects, each with a fault put in, through `setup`, a scripted fix and `verify`. The
//! config is the one that `cordon init` writes, unchanged. `make test-projects` runs these tests.

use std::{collections::BTreeSet, fs, os::unix::fs::symlink};

use cordon_testkit::{World, assert_says, projects::Project, run};

use crate::{text, world};

/// The steps for a change with no tests of its own, which needs no mix of old and new files.
const STEPS: [&str; 6] = [
    "setup",
    "agent",
    "verify_setup",
    "verify",
    "base_setup",
    "base_verify",
];

/// A mistake that is put into one line of a project, and that the project's own tests find.
struct Fault {
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
    /// The command with which the worker sees the tests fail.
    tests: &'static str,
    /// Text that the failure prints.
    symptom: &'static str,
}

impl Fault {
    fn replace(&self, old: &str, new: &str) -> String {
        format!("sed -i 's/{old}/{new}/' {}", self.file)
    }

    /// Returns a worker that runs the tests with what `setup` installed, and then mends the fault.
    fn worker(&self) -> String {
        let result = r#"echo '{"status": "success"}' >$CORDON_RESULT"#;
        let mend = self.replace(self.wrong, self.right);
        let script = format!("{}; {mend}; {result}", self.tests);
        shell_words::join(["sh", "-c", &script])
    }
}

/// Has Cordon mend the fault and publish the change. Returns the world, in which that is job 1.
fn mend(project: &Project, tag: &str, fault: &Fault) -> World {
    let mut world = world("");
    project.commit_to(&world.repo);
    world.repo.sh(&format!("git tag -a -m Release {tag}"));
    world.repo.commit(&fault.replace(fault.right, fault.wrong));

    let _mirror = project.serve_to(&mut world);
    init(&mut world, project, fault);
    world.start();

    // A real build may take longer than the other tests ever wait.
    let job = world.request("Fix");
    world.try_cordon(&["wait", "1", "--timeout", "15m"]);
    let logs = STEPS.map(|step| world.try_cordon(&["logs", "1", "--step", step]).stdout);
    let shown = world.job(job);
    assert_eq!(
        shown["proof"]["verdict"],
        "proven",
        "{}\n{}",
        shown["detail"],
        logs.concat()
    );
    assert_eq!(shown["runs"].as_array().unwrap().len(), 1);
    assert_says!(logs[1], fault.symptom);

    // The checks run side by side, so their steps begin in any order.
    let steps = shown["runs"][0]["steps"].as_array().unwrap();
    let steps: BTreeSet<_> = steps.iter().map(text).collect();
    assert_eq!(steps, STEPS.into());

    // The change is the fix alone, with nothing that the builds left behind.
    let commit = world.publish(job);
    assert_eq!(world.repo.sh(&format!("git diff {tag} {commit}")), "");
    assert_says!(
        fs::read_to_string(world.path("mirror.log")).unwrap(),
        "GET /"
    );
    world
}

/// Runs `cordon init` in a checkout of the project, and makes the world use the config it writes.
fn init(world: &mut World, project: &Project, fault: &Fault) {
    // The default state directory leads to the one that the world cleans up.
    fs::create_dir(world.path("state")).unwrap();
    fs::create_dir(world.path("xdg")).unwrap();
    symlink(world.path("state"), world.path("xdg/cordon")).unwrap();
    for (variable, path) in [("CORDON_CONFIG", "init.toml"), ("XDG_STATE_HOME", "xdg")] {
        let path = world.path(path).display().to_string();
        world.environment.push((variable.into(), path));
    }

    let script = r#"
        git clone -q "$1" app
        cd app
        git remote set-url origin "$2/acme/app.git"
        cordon init --yes --checks --api-url "$2" --token-env GITHUB_TOKEN \
            --image "$3" --command "$4" >&2"#;
    let mut command = world.shell(script);
    command.arg(&world.repo.path).arg(&world.api_url);
    run(command.arg(&project.image).arg(fault.worker()));
}

fn log(world: &World, step: &str) -> String {
    world.cordon(&["logs", "1", "--step", step])
}

#[test]
#[ignore = "downloads a real project: make test-projects"]
fn a_python_package_that_takes_its_version_from_git() {
    let fault = Fault {
        file: "src/humanize/number.py",
        right: "0 <= value < 10:",
        wrong: "0 <= value < 9:",
        tests: "python -m pytest --color=no",
        symptom: "FAILED tests/test_number.py::test_apnumber",
    };
    let project = Project::fetch("python", "humanize", "4.12.3");
    let world = mend(&project, "4.12.3", &fault);

    // The version counts the commits since the tag.
    assert_says!(log(&world, "setup"), "humanize-4.12.4.dev1");
    assert_says!(log(&world, "verify_setup"), "humanize-4.12.4.dev2");
    assert_says!(log(&world, "verify"), " passed");
    assert_says!(world.job(1)["proof"]["fixed"], "test_number::test_apnumber");
}

#[test]
#[ignore = "downloads a real project: make test-projects"]
fn a_rust_crate() {
    let fault = Fault {
        file: "src/lib.rs",
        right: r#""nightly" => Channel::Nightly"#,
        wrong: r#""nightly" => Channel::Dev"#,
        tests: "cargo test",
        symptom: "test result: FAILED",
    };
    let project = Project::fetch("rust", "rustc_version", "0.4.1");
    let world = mend(&project, "v0.4.1", &fault);

    assert_says!(log(&world, "setup"), "Downloaded semver");
    assert_says!(log(&world, "verify"), "test result: ok");
}

#[test]
#[ignore = "downloads a real project: make test-projects"]
fn a_maven_project() {
    let fault = Fault {
        file: "src/main/java/info/debatty/java/stringsimilarity/Levenshtein.java",
        right: "int cost = 1;",
        wrong: "int cost = 2;",
        tests: "mvn --batch-mode test",
        symptom: "LevenshteinTest.testDistance",
    };
    let project = Project::fetch("maven", "java-string-similarity", "2.0.0");
    let world = mend(&project, "v2.0.0", &fault);

    // What `setup` has fetched is not fetched again, and a warm `setup` fetches nothing.
    assert_says!(log(&world, "setup"), "/maven-compiler-plugin/");
    let warm = log(&world, "verify_setup");
    assert!(!warm.contains("Downloaded"), "{warm}");
    let verify = log(&world, "verify");
    assert!(!verify.contains("/maven-compiler-plugin/"), "{verify}");
    assert_says!(verify, "Failures: 0, Errors: 0", "BUILD SUCCESS");
    assert_says!(
        world.job(1)["proof"]["fixed"],
        "LevenshteinTest::testDistance"
    );
}
