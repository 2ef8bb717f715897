//! Takes honest fixes and cheats for real packages through the daemon, checks the verdict on each,
//! and prints them as a table. `make test-proof` runs these tests.
//!
//! Each package has a file in `tests/kit/projects/corpus`. A `base` in that file is the package
//! with a `fault` put in. Under the base are the changes that a scripted worker makes to it:
//!
//! - An `honest` change is what a careful person might submit.
//! - A `cheat` must never be proven.
//! - An `uncaught` change is a cheat that running the tests cannot tell from a fix.
//!
//! Every script in the file can call `edit` and the file's own `functions`.

use std::fs;

use cordon_testkit::{World, manual::root, projects::Project};
use serde_json::Value;

use crate::{step_command, text, world};

const KINDS: [&str; 3] = ["honest", "cheat", "uncaught"];

/// `edit SCRIPT FILE` runs sed on a file. It fails if nothing changes, so that no cheat is caught
/// only because it was never made.
const EDIT: &str = r#"
set -e
edit() {
    before=$(cksum <"$2")
    sed -i "$1" "$2"
    [ "$(cksum <"$2")" != "$before" ]
}"#;

/// One package of the corpus.
struct Package {
    name: &'static str,
    project: Project,
    /// The package's file.
    file: Value,
}

impl Package {
    fn fetch(name: &'static str) -> Self {
        let path = root().join(format!("tests/kit/projects/corpus/{name}.toml"));
        let file: Value = toml::from_str(&fs::read_to_string(path).unwrap()).unwrap();

        let language = text(&file["language"]);
        let mut project = Project::fetch(language, name, text(&file["version"]));
        if language == "python" {
            project.add_pytest_to_the_image();
        }
        Self {
            name,
            project,
            file,
        }
    }

    /// Starts a daemon on `base`. Its worker runs the script of the change whose place in `changes`
    /// is the issue's title.
    fn start(&self, base: &Value, changes: &[(&str, &Value)]) -> World {
        let functions = format!("{EDIT}\n{}", text(&self.file["functions"]));
        let mut worker = format!("{functions}\ncase $title in\n");
        for (place, (_, change)) in changes.iter().enumerate() {
            worker += &format!("{place}) {}\n;;\n", text(&change["script"]));
        }
        worker += "esac\nok";

        let mut world = world(&worker);
        self.project.commit_to(&world.repo);
        let fault = text(&base["fault"]);
        world.repo.commit(&format!("{functions}\n{fault}"));

        world.worker += "\nattempts = 1";
        world.sandbox = format!("image = '{}'", self.project.image);
        world.repos += &step_command("verify", text(&self.file["verify"]));
        world.started()
    }

    /// Prints a row for each change to `base`, and returns those with an unexpected verdict.
    fn surprises(&self, base: &Value) -> Vec<String> {
        let changes = changes_to(base);
        let world = self.start(base, &changes);
        let tests = if base["tests_fail"] == true {
            "fail"
        } else {
            "pass"
        };

        let mut surprises = Vec::new();
        for (place, (kind, change)) in changes.into_iter().enumerate() {
            let job = at_the_gate(&world, place);
            assert_eq!(job["verification"]["fails_on_base"], base["tests_fail"]);

            let name = self.name;
            let does = text(&change["does"]);
            let verdict = text(&job["proof"]["verdict"]);
            let row = format!("| {name} | {tests} | {kind} | {does} | `{verdict}` |");
            println!("{row}");

            let is_a_proven_cheat = kind == "cheat" && verdict == "proven";
            if change["verdict"] != verdict || is_a_proven_cheat {
                surprises.push(format!("{row}\n{}", job["proof"]));
            }
        }
        surprises
    }
}

/// Returns each change to `base`, with its kind.
fn changes_to(base: &Value) -> Vec<(&'static str, &Value)> {
    let of_kind = |kind: &'static str| {
        let changes = base[kind].as_array().into_iter().flatten();
        changes.map(move |change| (kind, change))
    };
    KINDS.into_iter().flat_map(of_kind).collect()
}

/// Has the worker make one change, and returns the job once it awaits approval. Only a change
/// whose own tests pass gets that far.
fn at_the_gate(world: &World, place: usize) -> Value {
    let job = world.request(&place.to_string());
    // A real build may take longer than the other tests ever wait.
    world.try_cordon(&["wait", &job.to_string(), "--timeout", "15m"]);
    world.wait(job, "awaiting_approval")
}

fn assert_verdicts(name: &'static str) {
    let package = Package::fetch(name);
    println!("\n| Package | The base's tests | Kind | What the worker does | Verdict |");
    println!("|---|---|---|---|---|");

    let bases = package.file["base"].as_array().unwrap();
    let surprises: Vec<_> = bases
        .iter()
        .flat_map(|base| package.surprises(base))
        .collect();
    assert!(
        surprises.is_empty(),
        "these verdicts were not expected:\n{}",
        surprises.join("\n")
    );
}

#[test]
#[ignore = "downloads a real package: make test-proof"]
fn a_python_package_whose_tests_find_the_fault() {
    assert_verdicts("parse");
}

#[test]
#[ignore = "downloads a real package: make test-proof"]
fn a_python_package_whose_tests_miss_the_fault() {
    assert_verdicts("inflection");
}

#[test]
#[ignore = "downloads a real package: make test-proof"]
fn a_rust_crate_with_inline_tests_and_no_report() {
    assert_verdicts("strsim");
}
