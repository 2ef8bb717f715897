//! Verifying, exporting and replaying the audit log.

use std::fs;

use cordon_testkit::{World, assert_says, model::Reply, until_it_says};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{gateway::with_model, text, world};

fn tamper(world: &World, sql: &str) {
    let unlock =
        "DROP TRIGGER IF EXISTS audit_is_never_changed; DROP TRIGGER IF EXISTS audit_is_never_cut";
    world
        .database()
        .execute_batch(&format!("{unlock}; {sql}"))
        .unwrap();
}

#[test]
fn verify_names_the_first_entry_that_was_altered_or_removed() {
    let mut world = world("echo said; fix").started();
    world.publish(world.request("Fix"));
    let head = text(&world.json(&["audit", "verify"])["head"]).to_owned();
    until_it_says(&format!("audit head {head}"), || {
        fs::read_to_string(world.path("daemon.log")).unwrap()
    });
    world.stop();
    let against_the_head = || world.refused(&["audit", "verify", "--head", &head]);

    fs::write(world.path("state/logs/1-1-agent.log"), "other\n").unwrap();
    assert_says!(against_the_head(), "1-1-agent.log was altered");
    fs::remove_file(world.path("state/logs/1-1-agent.log")).unwrap();
    assert_says!(
        world.cordon(&["audit", "verify", "--head", &head]),
        "is whole",
        "Missing: 1"
    );

    // Somebody who can write to the database can also compute the hash chain again.
    let last: u64 = head.split(':').next().unwrap().parse().unwrap();
    let (before, entry): (String, String) = world
        .database()
        .query_row(
            "SELECT (SELECT hash FROM audit WHERE seq = ?1 - 1), entry || ' ' \
             FROM audit WHERE seq = ?1",
            [last],
            |row| row.try_into(),
        )
        .unwrap();
    tamper(
        &world,
        &format!(
            "UPDATE audit SET entry = entry || ' ', hash = '{:x}' WHERE seq = {last}",
            Sha256::digest(format!("{before}\n{entry}"))
        ),
    );
    world.cordon(&["audit", "verify"]);

    for (sql, found) in [
        ("", "is not the saved head"),
        ("DELETE FROM audit WHERE seq > 9", "entry 10 was removed"),
        ("DELETE FROM audit WHERE seq = 7", "entry 7 was removed"),
        (
            "UPDATE audit SET job = 2 WHERE seq = 5",
            "entry 5 was altered",
        ),
        (
            "UPDATE audit SET entry = replace(entry, 'Fix', 'Mix')",
            "entry 2 was altered",
        ),
        (
            "UPDATE audit SET entry = 'junk' WHERE seq = 1",
            "entry 1 was altered",
        ),
    ] {
        tamper(&world, sql);
        assert_says!(against_the_head(), found);
    }
}

#[test]
fn a_job_is_replayed_and_the_chain_exported_after_its_workspace_is_gone() {
    let script = concat!(
        r#"(unset http_proxy; ask /v1/chat/completions '{"model":"m"}'); "#,
        "wget -q http://denied.invalid; fix",
    );
    let (mut world, server) = with_model("openai", script, "");
    world.repos += "sandbox.network = 'allowlist'";
    let call = json!({ "function": { "name": "shell", "arguments": "rm -rf build" } });
    server.queue(Reply::json(
        200,
        json!({ "choices": [{ "message": { "tool_calls": [call] } }] }),
    ));
    world.start();

    world.publish(world.request("Fix"));
    world.until_clean();

    // With no config, the command asks the daemon for the log.
    let served = world.cordon(&[
        "--config",
        "absent.toml",
        "--socket",
        "state/cordon.sock",
        "audit",
        "replay",
        "1",
    ]);
    world.stop();

    let story = world.cordon(&["audit", "replay", "1"]);
    assert_eq!(story, served);
    let mut rest = &story[..];
    for told in [
        "created",
        "spec.confinement.image: sha256:",
        "controls.worker-prompt.md: ",
        "shell rm -rf build",
        "denied.invalid:80",
        "modified README.md",
        "approved by",
        "made: pull request",
        "published",
    ] {
        rest = &rest[rest
            .find(told)
            .unwrap_or_else(|| panic!("{told} is not in its place:\n{story}"))..];
    }

    let mut hash = String::new();
    for line in world
        .cordon(&["audit", "export"])
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        hash = format!("{:x}", Sha256::digest(format!("{hash}\n{}", line["entry"])));
        assert_eq!(line["hash"], hash);
    }

    assert_says!(world.cordon(&["audit", "verify"]), hash, "digests: 2");
    assert_says!(world.refused(&["audit", "replay", "2"]), "no job 2");
}
