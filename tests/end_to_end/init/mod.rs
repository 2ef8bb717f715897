//! Tests `cordon init`, which writes a first config or adds a repository to one.

mod addition;
mod images;
mod secrets;
mod services;

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use cordon_testkit::{
    IMAGE, Ran, Repo, Terminal, World, assert_says, docker,
    github::{APP, GitHub, TOKEN},
    manual::{approval, guide},
    model::{KEY, ModelServer, Reply},
    run, until, until_it_says,
};
use serde_json::json;

use crate::{CORDON, as_root, gateway::presets::Image};

/// A worker's command line for `cordon init`. It makes a fix and reports success.
pub const WORKER: &str =
    r#"sh -c 'echo fixed >>README.md; echo "{\"status\": \"success\"}" >$CORDON_RESULT'"#;
const CONFIG: &str = ".config/cordon/config.toml";

/// Returns a world with an empty home, and a checkout in `app` whose origin is on Enterprise
/// Server.
pub fn home(files: &str) -> World {
    let mut world = World::with_github(CORDON, "", GitHub::start("/api/v3"));
    world.environment.clear();
    let origin = world
        .api_url
        .replace("//", "//me:hunter2@")
        .replace("api/v3", "acme/app.git");
    Repo::create(&world.path("app")).commit(&format!(
        "git remote add origin {origin}; touch README.md {files}"
    ));
    world
}

pub fn init(world: &World, flags: &[&str]) -> Command {
    let mut command = world.shell(r#"cd app; exec cordon init "$@""#);
    command.args(flags).env_remove("CORDON_CONFIG");
    command
}

pub fn with_a_worker(world: &World, flags: &[&str]) -> Command {
    init(
        world,
        &[&["--yes", "--command", WORKER, "--image", &IMAGE], flags].concat(),
    )
}

#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let ran = Ran::of(command);
    assert_eq!(ran.status, 1, "{}{}", ran.stdout, ran.stderr);
    ran.stderr
}

pub fn config(world: &World) -> toml::Table {
    fs::read_to_string(world.path(CONFIG))
        .unwrap()
        .parse()
        .unwrap()
}

/// Puts a script on the world's path. A shell writes the file: if this process opened it, another
/// test's child could inherit it while it is open, and then the script could not run.
fn install(world: &World, program: &str, script: &str) {
    run(world
        .shell(r#"printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"; chmod +x "bin/$1""#)
        .args([program, script]));
}

fn labels(world: &World) -> Vec<String> {
    world.github.state().repo("acme/app").labels.clone()
}

#[test]
fn a_person_is_led_from_a_checkout_to_a_pull_request() {
    let mut world = home("Cargo.toml package.json");
    let server = ModelServer::start();
    let agent = concat!(
        r#"#!/bin/sh\n[ "$1" = exec ] || exit 0; echo fixed >>README.md; "#,
        r#"echo {\\"status\\":\\"success\\"} >$CORDON_RESULT"#,
    );
    let pip = format!(
        "mkdir -p codex_cli_bin/bin; printf '{agent}' >codex_cli_bin/bin/codex; \
         chmod +x codex_cli_bin/bin/codex"
    );
    let base = Image::with(&world, &[("pip3", &*pip), ("bash", ""), ("cargo", "")]);
    let models =
        json!({ "data": [{ "id": "elder", "created": 1 }, { "id": "younger", "created": 2 }] });
    (0..2).for_each(|_| server.queue(Reply::json(200, models.clone())));
    world.environment = vec![
        ("OPENAI_API_KEY".into(), KEY.into()),
        ("OPENAI_BASE_URL".into(), format!("{}/v1", server.url)),
    ];
    let terminal = Terminal::running(
        world
            .shell(&format!("cd app; {}", guide("own")))
            .env_remove("CORDON_CONFIG"),
        &world,
    );
    terminal.answer("/acme/app]", "no such thing");
    terminal.shows("names no repository");
    terminal.answer("/acme/app]", "");
    terminal.answer("/api/v3]", "");
    terminal.shows("2. A bot's account");
    terminal.answer("Choose [1]", "2");
    terminal.answer("Paste the token", "mistyped");
    terminal.shows("answered 401");
    terminal.answer("Choose [1]", "2");
    terminal.answer("Choose [1]", "2");
    terminal.answer("Paste the token", TOKEN);
    terminal.shows("1. Codex");
    terminal.answer("Choose [1]", "");
    terminal.answer("rust:1]", &IMAGE);
    terminal.shows("1. younger");
    terminal.answer("Choose [1]", "");
    terminal.shows("The image has no pip3");
    terminal.answer("to add the agent to", &base.0);
    terminal.answer("this host's network", "");
    terminal.answer("Create cordon:fix and cordon:investigate", "y");
    terminal.answer("doctor --checks", "no");
    let _built = Image(config(&world)["sandbox"]["image"].as_str().unwrap().into());
    terminal.shows("listening");

    let written = config(&world);
    let seen = until_it_says("listening", || terminal.received());
    assert_eq!(
        json!([
            written["model"]["name"],
            written["model"]["key"],
            written["sandbox"]["allow"],
            written["repo"][0]["setup"]
        ]),
        json!(["younger", { "env": "OPENAI_API_KEY" }, ["@crates", "@npm"], ["cargo", "fetch"]])
    );
    assert_says!(
        seen,
        "Building [",
        "default-deny egress",
        "Cordon is set up",
        "with no model: cordon doctor --checks",
        "that has OPENAI_API_KEY"
    );
    assert!(
        (1..=20).any(|step| seen.contains(&format!("] {step}/20 "))),
        "{seen}"
    );
    assert!(
        ![TOKEN, KEY, "hunter2"]
            .iter()
            .any(|secret| seen.contains(secret) || written.to_string().contains(secret))
    );

    let mode = |path| fs::metadata(world.path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [
            ".config/cordon/credentials",
            ".config/cordon/credentials/forge-token"
        ]
        .map(mode),
        [0o700, 0o600]
    );
    assert!(
        !world
            .path(".config/cordon/credentials/forge-token-2")
            .exists()
    );
    assert_eq!(labels(&world), ["cordon:fix", "cordon:investigate"]);

    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .label("maintainer");
    assert_says!(
        run(world.shell(&approval()).env_remove("CORDON_CONFIG")),
        "+fixed",
        "pull request http"
    );

    until(|| {
        fs::read_dir(world.path(".local/state/cordon/work"))
            .unwrap()
            .count()
            == 0
    });
    terminal.press("C-c", "stopping");
}

#[test]
fn flags_answer_everything_and_nothing_is_replaced_unasked() {
    let world = home("pyproject.toml");
    let again = |flags| {
        Ran::of(
            with_a_worker(&world, flags)
                .args(["--api-url", &world.api_url])
                .env("GH_ENTERPRISE_TOKEN", TOKEN),
        )
    };
    assert_says!(refusal(&mut init(&world, &[])), "no terminal", "--yes");
    assert_says!(
        again(&["--no-labels"]).stdout,
        "$GH_ENTERPRISE_TOKEN",
        "runtime isolation",
        "cordon daemon"
    );
    assert_eq!(
        json!([config(&world)["sandbox"]["allow"], labels(&world)]),
        json!([["@pypi"], []])
    );

    fs::write(world.path(CONFIG), "mine").unwrap();
    assert_says!(again(&[]).stderr, "is left as it is", "--force");
    let terminal = Terminal::running(&init(&world, &[]), &world);
    terminal.answer("Replace all of it?", "");
    terminal.shows("ended with 1");
    assert_eq!(fs::read_to_string(world.path(CONFIG)).unwrap(), "mine");

    world
        .github
        .state()
        .repo("acme/app")
        .labels
        .push("Cordon:Fix".into());
    assert_eq!(again(&["--force"]).status, 0);
    assert_eq!(
        fs::read_to_string(world.path(&format!("{CONFIG}.old"))).unwrap(),
        "mine"
    );
    assert_eq!(labels(&world), ["Cordon:Fix", "cordon:investigate"]);
}

#[test]
fn an_app_makes_the_labels_with_a_token_that_is_then_revoked() {
    let world = home("go.mod");
    world.github.install_app(&world.path("app.pem"));
    let terminal = Terminal::running(
        &init(
            &world,
            &[
                "--repo",
                "acme/app",
                "--api-url",
                &world.api_url,
                "--command",
                WORKER,
                "--image",
                &IMAGE,
            ],
        ),
        &world,
    );
    terminal.answer("Choose [1]", "");
    terminal.shows("/settings/apps/new?");
    assert_says!(
        terminal.received(),
        "&checks=read&actions=read&members=read"
    );
    terminal.answer("The App ID", &APP.to_string());
    terminal.answer("private key's file", "~/app.pem");
    terminal.answer("call a model?", "");
    terminal.answer("Create cordon:fix", "");
    terminal.shows("ended with 0");

    assert_eq!(
        json!([
            config(&world)["github"]["app"]["id"],
            config(&world)["sandbox"]["allow"]
        ]),
        json!([APP, ["@go"]])
    );
    assert_eq!(labels(&world).len(), 2);
    assert!(
        world
            .github
            .minted()
            .iter()
            .all(|token| token.revoked && token.permissions["contents"] != "write")
    );
}

#[test]
fn a_personal_login_comes_with_its_drawbacks() {
    let world = home("");
    install(
        &world,
        "gh",
        &format!("[ \"$*\" = 'auth token --hostname 127.0.0.1' ] && echo {TOKEN}"),
    );
    assert_says!(
        run(&mut with_a_worker(
            &world,
            &["--gh", "--api-url", &world.api_url]
        )),
        "can write to all that you can",
        "Created the label"
    );
}

#[test]
fn an_ssh_alias_of_github_is_known_for_it() {
    let world = home("");
    Repo {
        path: world.path("app"),
    }
    .sh("git remote set-url origin git@Work.invalid:acme/app.git");
    let is_known_to = |user: u32| {
        let asked = format!("{user} -G -l git -- Work.invalid");
        install(
            &world,
            "ssh",
            &format!("[ \"$(id -u) $*\" = '{asked}' ] && echo hostname github.com"),
        );
        // With no token, `init` calls no forge. If it did, the proxy would keep the call on this
        // host.
        let mut command = with_a_worker(&world, &[]);
        command.env("HTTPS_PROXY", &world.api_url);
        let ran =
            Ran::of(command.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, user.to_string()))));
        assert_says!(ran.stdout, "acme/app is on GitHub, at https://github.com.");
        assert_says!(ran.stderr, "GITHUB_TOKEN is not set");
    };
    is_known_to(world.uid());
    if as_root("an SSH alias under sudo") {
        run(&mut world.shell("chmod 755 . bin"));
        is_known_to(54321);
    }
}

#[test]
fn each_language_suggests_its_image() {
    for (files, image) in [
        ("package.json", "library/node:lts"),
        ("package.json requirements.txt", "library/python:3"),
        ("package.json go.mod", "library/golang:1"),
        ("package.json pom.xml", "library/maven:3"),
        ("", "library/debian:stable-slim"),
    ] {
        let world = home(files);
        let terminal = Terminal::running(
            &init(&world, &["--repo", ".", "--harness", "codex"]),
            &world,
        );
        until_it_says(image, || terminal.received());
    }
}

#[test]
fn a_build_is_on_the_hosts_network_only_when_asked() {
    let world = home("");
    let network = "readlink /proc/self/ns/net";
    let hosts = docker(&[
        "run",
        "--rm",
        "--network=host",
        "--user=0",
        "--entrypoint=sh",
        &IMAGE,
        "-c",
        network,
    ]);
    let base = Image::with(&world, &[("pip3", &format!("{network}; false"))]);
    let recipe = ["--harness", "codex", "--from", &base.0];
    let answers = [
        "--yes",
        "--repo",
        ".",
        "--model",
        "m",
        "--model-url",
        &world.api_url,
    ];

    for flags in [&[][..], &["--host-network"]] {
        for said in [
            refusal(init(&world, &answers).args(recipe).args(flags)),
            world.refused(&[&["image", "build"], &recipe[..], flags].concat()),
        ] {
            assert_says!(said, "net:[");
            assert_eq!(said.contains(&hosts), !flags.is_empty(), "{said}");
        }
    }
}

#[test]
fn a_bad_answer_names_its_flag_and_leaves_nothing() {
    let world = home("");
    let token = ["--api-url", &world.api_url, "--token-env", "BOT"];
    for (flags, cause) in [
        (
            &["--repo", "/nowhere"][..],
            "--repo: /nowhere is no git repository",
        ),
        (&["--api-url", "http://forge.test/api/v1"], "must be https"),
        (
            &["--api-url", &world.api_url, "--token-env", TOKEN],
            "Pass its name, not its value",
        ),
        (
            &["--api-url", &world.api_url, "--token-env", "HOME"],
            "Bad credentials",
        ),
        (&["--repo", ".", "--gh"], "needs no identity"),
        (
            &[&token[..], &["--command", "a", "--image", "absent"]].concat(),
            "--image: the engine has no such image",
        ),
        (&token, "Set ANTHROPIC_API_KEY"),
        (
            &[&token[..], &["--model-key-env", "HOME"]].concat(),
            "Pass --model.",
        ),
        (
            &[
                &token[..],
                &["--harness", "codex", "--model-api", "anthropic"],
            ]
            .concat(),
            "does not speak",
        ),
        (
            &[
                &token[..],
                &[
                    "--model",
                    "m",
                    "--model-key-env",
                    "HOME",
                    "--model-url",
                    "http://model.test",
                ],
            ]
            .concat(),
            "key in the clear",
        ),
    ] {
        let refusal = refusal(init(&world, flags).arg("--yes").env("BOT", TOKEN));
        assert!(
            refusal.contains(cause) && !refusal.contains(TOKEN),
            "{flags:?}: {refusal}"
        );
    }

    let absent = format!("unix://{}", world.path("absent.sock").display());
    assert_says!(
        refusal(init(&world, &["--yes"]).env("DOCKER_HOST", absent)),
        "cannot reach a container engine"
    );
    assert!(!world.path(".config").exists());
}
