//! `env`, the plain variables of every step.

use cordon_testkit::assert_says;

use crate::{step_command, world};

#[test]
fn every_step_gets_the_variables_and_a_repository_adds_to_those_at_the_top() {
    let print = r#"echo "$CI $PORT $COLOUR [$EMPTY] ${MAVEN_OPTS##* }""#;
    for sandbox in [None, Some("executor = 'host'\ntrust_host = true")] {
        let mut world = world(&format!("{print}; fix"));
        if let Some(sandbox) = sandbox {
            world.sandbox = sandbox.into();
        }
        world.sandbox += "\nenv = { CI = true, COLOUR = 'red', MAVEN_OPTS = '-Xmx1g' }";
        world.repos += &(step_command("setup", print) + &step_command("verify", print));
        world.repos += "[repo.sandbox.env]\nCOLOUR = 'dark blue'\nPORT = 5432\nEMPTY = ''";
        world.start();

        world.wait(world.request("Fix"), "awaiting_approval");
        for step in ["setup", "agent", "verify_setup", "verify"] {
            let log = world.cordon(&["logs", "1", "--step", step]);
            assert_eq!(log, "true 5432 dark blue [] -Xmx1g", "{step}");
        }
    }
}

#[test]
fn cordons_own_variables_and_credentials_are_refused_without_being_repeated() {
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let mut world = world("fix");
    let held = "an-ordinary-looking-key-0123";
    world.environment.push(("MODEL_KEY".into(), held.into()));
    world.repos += "[model]\napi = 'anthropic'\nurl = 'http://127.0.0.1:1'\nname = 'm'\nkey = { env = 'MODEL_KEY' }";

    let sandbox = world.sandbox.clone();
    for (variable, cause) in [
        ("CORDON_RESULT = 'a'".into(), "Cordon's own variables"),
        ("HOME = '/a'".into(), "Cordon's own variables"),
        ("https_proxy = 'a'".into(), "Cordon's own variables"),
        ("CARGO_HOME = '/a'".into(), "Cordon's own variables"),
        (format!("GH = '{token}'"), "looks like a real credential"),
        (
            "URL = 'postgres://a:hunter2@db.example.com/a'".into(),
            "password for another host",
        ),
        (format!("KEY = '{held}'"), "also in the variable KEY"),
        ("KEY = { env = 'MODEL_KEY' }".into(), "must be plain text"),
    ] {
        world.sandbox = format!("{sandbox}\nenv = {{ {variable} }}");
        world.write_config();

        for command in [&["config", "check"][..], &["daemon"]] {
            let refusal = world.refused(command);
            assert_says!(refusal, cause);
            let repeats = [&token, held, "hunter2"]
                .iter()
                .any(|it| refusal.contains(it));
            assert!(!repeats, "{refusal}");
        }
    }
}

#[test]
fn a_bases_result_is_not_remembered_across_a_change_of_the_variables() {
    let mut world = world("fix");
    world.repos += &step_command("verify", "true");
    world.start();
    let runs_the_base = |world: &cordon_testkit::World| {
        let job = world.wait(world.request("Fix"), "awaiting_approval");
        job["runs"][0]["steps"].to_string().contains("base_verify")
    };
    assert!(runs_the_base(&world) && !runs_the_base(&world));

    world.sandbox += "\nenv = { CI = '1' }";
    world.reload();
    assert!(runs_the_base(&world));
}
