//! Tests where `cordon init` takes secrets from, where it stores them, and where it sends them.

use std::fs;

use cordon_testkit::{
    IMAGE, Repo, Terminal, assert_says,
    github::{Fault, TOKEN},
    model::{KEY, ModelServer, Reply},
    run, until,
};
use serde_json::json;

use super::{WORKER, config, home, init, labels, refusal, with_a_worker};
use crate::as_root;

#[test]
fn secrets_in_files_are_used_where_they_are() {
    let world = home("");
    let server = ModelServer::start();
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
fn a_secret_in_the_environment_goes_to_no_other_server_unasked() {
    let mut world = home("");
    let server = ModelServer::start();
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
    let world = home("");
    let server = ModelServer::start();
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
fn the_service_gets_copies_of_its_secrets_that_only_root_can_read() {
    if !as_root("init --system") {
        return;
    }
    let world = home("");

    // The script gets its own /etc, so the accounts and the config vanish with the test.
    let script = "cp -a /etc etc; mount --bind etc /etc; rm -rf /etc/cordon; cd app; \
                  unset CORDON_CONFIG
        init() { SUDO_USER=daemon cordon init --system --yes --token-env BOT \"$@\"; }
        id cordon >/dev/null 2>&1 || { init \"$@\" 2>&1 | grep Install; useradd --system cordon; \
            groupadd cordon-operators; }
        init \"$@\"; id -nG cordon daemon; stat -c '%U %a %n' /etc/cordon/credentials/*; \
            cat /etc/cordon/config.toml
        mv /etc/cordon/credentials loaded; mv loaded/forge-token loaded/cordon_forge-token
        CREDENTIALS_DIRECTORY=$PWD/loaded cordon config check; ! cordon config check 2>&1";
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
