//! `cordon init`.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use cordon_testkit::{
    IMAGE, Ran, Repo, Terminal, World, assert_says, docker,
    github::{APP, Fault, GitHub, TOKEN},
    manual::{approval, guide},
    model::{KEY, ModelServer, Reply},
    run, until, until_it_says,
};
use serde_json::json;

use crate::{CORDON, as_root, gateway::presets::Image};

pub const WORKER: &str =
    r#"sh -c 'echo fixed >>README.md; echo "{\"status\": \"success\"}" >$CORDON_RESULT'"#;
const CONFIG: &str = ".config/cordon/config.toml";

/// An empty home, with a checkout in `app` whose origin is on Enterprise Server.
fn home(files: &str) -> World {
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

fn init(world: &World, flags: &[&str]) -> Command {
    let mut command = world.shell(r#"cd app; exec cordon init "$@""#);
    command.args(flags).env_remove("CORDON_CONFIG");
    command
}

fn with_a_worker(world: &World, flags: &[&str]) -> Command {
    init(
        world,
        &[&["--yes", "--command", WORKER, "--image", &IMAGE], flags].concat(),
    )
}

#[track_caller]
fn refusal(command: &mut Command) -> String {
    let ran = Ran::of(command);
    assert_eq!(ran.status, 1, "{}{}", ran.stdout, ran.stderr);
    ran.stderr
}

fn config(world: &World) -> toml::Table {
    fs::read_to_string(world.path(CONFIG))
        .unwrap()
        .parse()
        .unwrap()
}

/// A shell writes it: a file that this process has had open may still be so in another test's child, and then cannot run.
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
    let (mut world, server) = (home("Cargo.toml package.json"), ModelServer::start());
    let agent = r#"#!/bin/sh\n[ "$1" = exec ] || exit 0; echo fixed >>README.md; echo {\\"status\\":\\"success\\"} >$CORDON_RESULT"#;
    let pip = format!(
        "mkdir -p codex_cli_bin/bin; printf '{agent}' >codex_cli_bin/bin/codex; chmod +x codex_cli_bin/bin/codex"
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
    let _built = Image(config(&world)["sandbox"]["image"].as_str().unwrap().into());
    terminal.shows("listening");

    let (written, seen) = (
        config(&world),
        until_it_says("listening", || terminal.received()),
    );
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
        "that has OPENAI_API_KEY"
    );
    assert!(
        (1..=17).any(|step| seen.contains(&format!("] {step}/17 "))),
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
        // With no token it asks no forge anything. The proxy keeps it on this host even so.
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
fn secrets_in_files_are_used_where_they_are() {
    let (world, server) = (home(""), ModelServer::start());
    fs::write(world.path("token"), format!("{TOKEN}\r\n")).unwrap();
    fs::write(world.path("app/key"), format!("{KEY}\n")).unwrap();
    server.queue(Reply::json(200, json!({ "data": [{ "id": "m" }] })));
    let forge = ["--api-url", &world.api_url, "--token-file", "~/token"];
    let model = [
        "--model",
        "m",
        "--model-url",
        &server.url,
        "--model-key-file",
        "key",
    ];
    run(with_a_worker(&world, &forge).args(model));
    assert_eq!(
        json!([
            config(&world)["github"]["token"],
            config(&world)["model"]["key"]
        ]),
        json!([{ "file": world.path("token") }, { "file": world.path("app/key") }])
    );
    assert!(server.requests()[0].head.contains(KEY) && labels(&world).len() == 2);
    assert!(!world.path(".config/cordon/credentials").exists());
}

#[test]
fn each_language_suggests_its_image() {
    for (files, image) in [
        ("package.json", "library/node:lts"),
        ("package.json requirements.txt", "library/python:3"),
        ("package.json go.mod", "library/golang:1"),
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
fn a_secret_in_the_environment_goes_to_no_other_server_unasked() {
    let (mut world, server) = (home(""), ModelServer::start());
    world.environment = vec![
        ("GITHUB_TOKEN".into(), TOKEN.into()),
        ("ANTHROPIC_API_KEY".into(), KEY.into()),
    ];
    assert_says!(
        refusal(&mut with_a_worker(&world, &["--api-url", &world.api_url])),
        "GH_ENTERPRISE_TOKEN is not set",
        "--token-env"
    );
    assert_says!(
        refusal(with_a_worker(&world, &[]).env("GH_ENTERPRISE_TOKEN", TOKEN)),
        "Pass --api-url"
    );
    world.github.inject(
        "GET /api/v1/version",
        1,
        Fault::Answer(200, Vec::new(), json!({ "version": "1.25.5" })),
    );
    assert_says!(
        refusal(&mut with_a_worker(&world, &[])),
        "GITEA_TOKEN is not set"
    );
    assert_eq!(
        world.github.seen("*").len(),
        world.github.seen("GET /api/v1/version").len()
    );

    server.queue(Reply::json(200, json!({ "data": [{ "id": "local" }] })));
    run(&mut with_a_worker(
        &world,
        &[
            "--repo",
            ".",
            "--model",
            "local",
            "--model-url",
            &server.url,
        ],
    ));
    assert!(
        !server.requests()[0].head.contains(KEY) && config(&world)["model"].get("key").is_none()
    );
}

#[test]
fn a_stored_secret_is_never_replaced_or_committed() {
    let (world, server) = (home(""), ModelServer::start());
    let flags = [
        "--config",
        "cordon.toml",
        "--force",
        "--repo",
        ".",
        "--command",
        WORKER,
        "--image",
        &IMAGE,
        "--model-api",
        "openai",
    ];
    let asked = || {
        let terminal = Terminal::running(&init(&world, &flags), &world);
        terminal.answer("The model's server", &server.url);
        terminal
    };
    let models = || Reply::json(200, json!({ "data": [{ "id": "m" }] }));
    [
        models(),
        models(),
        Reply::json(401, json!({})),
        models(),
        models(),
    ]
    .into_iter()
    .for_each(|reply| server.queue(reply));
    let first = asked();
    first.answer("Paste the key", "first-key");
    first.answer("Choose [1]", "");
    assert_says!(
        first.shows("ended with 0").replace('\n', ""),
        "cordon.toml daemon"
    );
    drop(first);

    let second = asked();
    second.answer("Use the key in", "no");
    second.answer("Paste the key", "mistyped");
    second.answer("the key again?", "");
    second.answer("The model's server", "");
    second.answer("Paste the key", "second-key");
    second.answer("Choose [1]", "");
    second.shows("ended with 0");
    let checkout = Repo {
        path: world.path("app"),
    };
    assert_eq!(
        checkout.sh("cat credentials/*; git status --short"),
        "first-key\nsecond-key\n?? cordon.toml\n?? cordon.toml.old"
    );
    assert_says!(checkout.sh("cat cordon.toml"), "credentials/model-key-2");
}

#[test]
fn ctrl_c_at_a_secret_gives_the_terminal_back() {
    let world = home("");
    let flags = format!("--repo acme/app --api-url {}", world.api_url);
    let terminal = Terminal::open(&world, &format!("trap : INT; cordon init {flags}"));
    terminal.answer("Choose [1]", "2");
    until(|| !terminal.echoes());
    terminal.press("C-c", "ended with 130");
    assert!(terminal.echoes());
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

#[test]
fn the_service_gets_copies_of_its_secrets_that_only_root_can_read() {
    if !as_root("init --system") {
        return;
    }
    let world = home("");
    // Its own /etc, in which the accounts and the config end with the test.
    let script = r#"cp -a /etc etc; mount --bind etc /etc; rm -rf /etc/cordon; cd app; unset CORDON_CONFIG
        init() { SUDO_USER=daemon cordon init --system --yes --token-env BOT "$@"; }
        id cordon >/dev/null 2>&1 || { init "$@" 2>&1 | grep Install; useradd --system cordon; groupadd cordon-operators; }
        init "$@"; id -nG cordon daemon; stat -c '%U %a %n' /etc/cordon/credentials/*; cat /etc/cordon/config.toml
        mv /etc/cordon/credentials loaded; mv loaded/forge-token loaded/cordon_forge-token
        CREDENTIALS_DIRECTORY=$PWD/loaded cordon config check; ! cordon config check 2>&1"#;
    let mut command =
        world.shell(r#"script=$1; shift; exec unshare --mount sh -ec "$script" sh "$@""#);
    let output = run(command
        .args([
            script,
            "--api-url",
            &world.api_url,
            "--command",
            WORKER,
            "--image",
            &IMAGE,
        ])
        .env("BOT", TOKEN));
    assert_says!(
        output,
        "Added cordon to the group",
        "daemon cordon-operators",
        "systemctl enable --now cordon",
        "root 600 /etc/cordon/credentials/forge-token",
        r#"token = { credential = "forge-token" }"#,
        r#"operators = ["@cordon-operators"]"#,
        "/etc/cordon/config.toml is valid. `cordon doctor`",
        "cannot read /etc/cordon/credentials/forge-token"
    );
    assert!(!output.contains(TOKEN));
}
