//! Tests the services that `cordon init` suggests, and its offer of `doctor --checks`.

use std::fs;

use cordon_testkit::{IMAGE, Terminal, World, assert_says, docker, run};
use serde_json::{Value, json};

use super::{CONFIG, WORKER, config, home, init, refusal, with_a_worker};
use crate::gateway::presets::Image;

const ABSENT_IMAGE: &str = "cordon-test.invalid/absent:1";

/// Returns a world whose checkout names two services. The engine has the image of `web` under the
/// returned tag, and lacks that of `cache`.
fn with_services(files: &str) -> (World, Image) {
    let world = home(files);
    let tag = Image(format!("cordon-test-init:{}", fastrand::u64(..)));
    docker(&["tag", &IMAGE, &tag.0]);

    let workflow = format!(
        r#"
jobs:
  test:
    services:
      web:
        image: {}
        entrypoint: sleep
        command: "600"
        env: {{ GREETING: "hello\e[2J", KEY: "${{{{ secrets.KEY }}}}" }}
        ports: ["8081:8080"]
        options: --health-cmd true
    env:
      WEB_URL: http://localhost:8081/
"#,
        tag.0
    );
    fs::create_dir_all(world.path("app/.github/workflows")).unwrap();
    fs::write(world.path("app/.github/workflows/ci.yml"), workflow).unwrap();

    let compose = format!("services: {{ cache: {{ image: '{ABSENT_IMAGE}' }} }}");
    fs::write(world.path("app/compose.yaml"), compose).unwrap();
    (world, tag)
}

fn repo(world: &World) -> Value {
    json!(config(world)["repo"].as_array().unwrap().last())
}

fn config_text(world: &World) -> String {
    fs::read_to_string(world.path(CONFIG)).unwrap()
}

#[track_caller]
fn assert_only_web_is_on(world: &World) {
    let repo = repo(world);
    assert_eq!(
        repo["service"],
        json!([{
            "name": "web",
            "image": *IMAGE,
            "entrypoint": ["sleep"],
            "command": ["600"],
            "ready": ["sh", "-c", "true"],
            "env": { "GREETING": "hello\u{1b}[2J" },
        }])
    );
    assert_eq!(
        repo["sandbox"]["env"],
        json!({ "WEB_URL": "http://localhost:8080/" })
    );
}

#[test]
fn with_yes_a_service_is_policy_only_if_a_flag_names_it() {
    let (world, _tag) = with_services("");
    let with = |flags: &[&str]| with_a_worker(&world, &[&["--repo", "."], flags].concat());

    assert_says!(
        refusal(&mut with(&["--service", "db"])),
        "--service db",
        "Choose from: web, cache."
    );
    assert!(!world.path(CONFIG).exists());

    let said = run(&mut with(&[]));
    assert_says!(said, "only as comments", "pass --service web");
    assert!(!said.contains("--checks"), "{said}");
    assert_eq!(
        repo(&world),
        json!({ "name": "app", "path": world.path("app") })
    );
    assert_says!(config_text(&world), "# name = \"web\"", "# WEB_URL = ");

    let flags = ["--force", "--service", "web", "--service", "cache"];
    let pull = format!("docker pull {ABSENT_IMAGE}");
    assert_says!(
        run(&mut with(&flags)),
        "maps port 8081 to 8080",
        &pull,
        "1. Try the project's own commands, with no model: cordon doctor --checks"
    );
    assert_only_web_is_on(&world);
    assert_says!(config_text(&world), &pull, "# name = \"cache\"");
}

#[test]
fn a_repository_that_is_added_gets_its_services_beside_its_own_sandbox() {
    let (world, _tag) = with_services("go.mod");
    let first = world.repo.path.to_str().unwrap();
    run(&mut with_a_worker(&world, &["--repo", first]));

    let flags = ["--repo", ".", "--service", "web"];
    run(&mut with_a_worker(&world, &flags));
    assert_only_web_is_on(&world);
    assert_eq!(repo(&world)["sandbox"]["allow"], json!(["@go"]));
    assert!(config(&world)["repo"][0].get("service").is_none());
}

#[test]
fn a_person_decides_on_each_service_and_has_the_checks_run() {
    let (world, _tag) = with_services("Cargo.toml");
    let image = Image::with(
        &world,
        &[("cargo", "echo cargo saw $WEB_URL; [ $1 = fetch ]")],
    );
    let flags = [
        "--repo",
        ".",
        "--checks",
        "--command",
        WORKER,
        "--image",
        &image.0,
    ];

    let terminal = Terminal::running(&init(&world, &flags), &world);
    terminal.answer("call a model?", "");
    terminal.shows("KEY is left out");
    terminal.answer("Run web", "yes");
    terminal.shows("The engine lacks this image");
    terminal.answer("Run cache", "");
    terminal.answer("doctor --checks", "");
    terminal.shows("ended with 1");

    // The project's tests fail, which only a doctor that runs them can know.
    let seen = terminal.received();
    assert_says!(
        seen,
        "cargo saw http://localhost:8080/",
        "Once `cordon doctor --checks` passes"
    );
    assert!(!seen.contains("hello\u{1b}"));

    assert_only_web_is_on(&world);
    assert_eq!(repo(&world)["setup_cache"], json!(["Cargo.toml"]));
    assert!(!config_text(&world).contains(ABSENT_IMAGE));
}
