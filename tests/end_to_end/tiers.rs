//! Tests what each tier lets a worker do, and what may leave its sandbox.

use std::process::{Child, Stdio};

use cordon_testkit::{
    EngineProxy, STRONG_RUNTIME, Terminal, World, assert_says, eventually,
    github::From,
    model::{ModelServer, Reply},
    until,
};
use serde_json::{Value, json};

use crate::{
    gateway::credentials::{request, with_route},
    review::REVIEWER,
    text, world,
};

fn applied(world: &World, id: u64) -> String {
    let program = world.program.display();
    let config = world.path("config.toml");
    world.repo.sh(&format!(
        "{program} --config {} diff {id} | git apply; cat README.md; git checkout -q .",
        config.display()
    ))
}

#[test]
fn tier_0_cannot_write_and_delivers_a_report_or_a_patch() {
    let script = r#"grep -c 'only advise' $CORDON_PROMPT; echo a >>README.md
        case $title in
        Report) ok 'Look at line 1.' ;;
        Patch) cat >$CORDON_RESULT <<'END' ;;
{"status": "success", "patch": "--- a/README.md\n+++ b/README.md\n@@ -1,7 +1,9 @@\n hello\n+proposed"}
END
        *) cat >$CORDON_RESULT <<'END' ;;
{"status": "success", "patch": "--- /dev/null\n+++ b/../out\n@@ -0,0 +1 @@\n+a\n"}
END
        esac"#;
    let mut world = world(script);
    world.repos += "tier = 0\nworker.attempts = 1";
    world.start();

    let report = world.wait(world.request("Report"), "done");
    assert_eq!(
        json!([report["outcome"], report["summary"]]),
        json!(["delivered", "Look at line 1."])
    );
    assert!(
        world.log(1).starts_with("1\n") && world.log(1).contains("Read-only file system"),
        "{}",
        world.log(1)
    );

    world.wait(world.request("Patch"), "done");
    assert_eq!(applied(&world, 2), "hello\nproposed");
    assert_says!(
        world.wait(world.request("Escape"), "failed")["detail"],
        "invalid path"
    );
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn tier_1_delivers_a_patch_or_a_review_to_the_operator_alone() {
    let mut world = world(&format!(
        "{REVIEWER} if [ $CORDON_KIND = fix ]; then echo a >CODEOWNERS; fix; else judge pass; fi"
    ));
    world.repos += "tier = 1\nreview = true";
    world.start();

    let job = world.wait(world.request("Fix"), "done");
    assert_says!(job["cautions"], "protected paths: CODEOWNERS");
    assert_eq!(
        (text(&job["outcome"]), &*applied(&world, 1)),
        ("delivered", "hello\nfixed")
    );

    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    world.cordon(&["poll"]);
    assert_eq!(world.wait(2, "done")["outcome"], "delivered");
    assert_eq!(world.github.writes(), [""; 0]);
}

/// Returns a world at tier 3. That tier judges a runtime by its name, so the engine's proxy gives
/// the usual runtime a microVM's name.
fn at_tier_3(script: &str, settings: &str) -> (World, ModelServer, EngineProxy) {
    let (mut world, server) = with_route(
        script,
        &format!("methods = ['put']\nauth = 'basic'\n{settings}"),
    );
    let engine = EngineProxy::start(&world.path("engine.sock"));
    world.sandbox += &format!(
        "\nengine = 'unix://{}'\nruntime = '{STRONG_RUNTIME}'",
        engine.socket.display()
    );
    world.repos += "tier = 3";
    world
        .environment
        .push(("ROUTE_KEY".into(), "user:password".into()));
    world.start();

    world.until_held(world.request("Fix"));
    (world, server, engine)
}

fn write(world: &World, body: &str) -> Child {
    request(world, 1, "my-registry/a?b", &["-X", "PUT", "-d", body])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn held(world: &World) -> Value {
    eventually(|| world.job(1)["held"].get(0).cloned().ok_or_else(String::new))
}

fn reply(call: Child) -> String {
    String::from_utf8(call.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn a_write_is_held_shown_and_sent_once_and_its_run_is_not_repeated() {
    let (world, server, _engine) = at_tier_3("hold; exit 1", "");
    let call = write(&world, "[0]");
    let first = held(&world);
    world.cordon(&["answer", "1", text(&first["id"]), "--deny"]);
    assert_says!(reply(call), "403", "did not approve");

    assert_says!(
        reply(write(&world, &format!("ghp_{}", "Q7ZK2MXW".repeat(5)))),
        "403",
        "a secret in it"
    );

    server.queue(Reply::json(201, json!({})));
    let call = write(&world, "[1]");
    let second = held(&world);
    assert_says!(
        world.refused(&["answer", "1", text(&first["id"]), "--send"]),
        "no such request"
    );

    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("waits to send PUT");
    terminal.shows("1 for you");
    terminal.press("a", "[> Cancel <]");
    terminal.shows(&format!("│ PUT {}/base/a?b", server.url));
    terminal.shows("│   │ [1]");
    assert!(server.requests().is_empty());

    terminal.confirm("Send", "on its way");
    assert_says!(reply(call), "201");
    assert_says!(
        world.refused(&["answer", "1", text(&second["id"]), "--send"]),
        "no such request"
    );
    assert_says!(
        server.requests()[0].head,
        "PUT /base/a?b ",
        "Basic dXNlcjpwYXNzd29yZA=="
    );
    assert_eq!(
        (server.requests().len(), &server.requests()[0].body),
        (1, &json!([1]))
    );

    world.release(1, 1);
    let job = world.wait(1, "needs_attention");
    assert_eq!(
        json!([job["reason"], job["run"]]),
        json!(["wrote_outside", 1])
    );
}

#[test]
fn no_answer_means_no_and_so_does_a_restart() {
    let (mut world, server, _engine) = at_tier_3("hold", "approval_timeout = '1s'");
    assert_says!(reply(write(&world, "[1]")), "403", "in time");
    std::fs::write(world.path("large"), vec![b'a'; (1 << 20) + 1]).unwrap();
    reply(write(
        &world,
        &format!("@{}", world.path("large").display()),
    ));
    assert_says!(world.cordon(&["evidence", "1"]), "at most 1 MiB");

    world.repos = world.repos.replace("'1s'", "'1h'");
    world.restart();
    until(|| {
        request(&world, 1, "none", &[])
            .output()
            .unwrap()
            .status
            .success()
            && world.job(1)["held"] == json!([])
    });
    let call = write(&world, "[2]");
    let waiting = held(&world);
    world.crash();
    reply(call);
    world.start();

    until(|| world.job(1)["held"] == json!([]));
    assert_says!(
        world.refused(&["answer", "1", text(&waiting["id"]), "--send"]),
        "no such request"
    );
    assert!(server.requests().is_empty());
}
