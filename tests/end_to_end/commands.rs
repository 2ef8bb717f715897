//! What the command line says, above all when something is wrong.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use cordon_testkit::{Ran, World, assert_says, github::TOKEN};

use crate::world;

#[test]
fn config_check_names_the_file_line_key_and_remedy() {
    let mut world = world("");
    world.write_config();
    assert_says!(world.cordon(&["config", "check"]), "is valid", "acme/app");

    world.top = "wokers = 2".into();
    world.write_config();
    for command in [&["config", "check"][..], &["daemon"]] {
        assert_says!(
            world.refused(command),
            "config.toml:2: wokers: unknown key",
            "Did you mean `workers`?"
        );
    }

    world.top = String::new();
    world.forge = "token = { env = 'CORDON_TEST_UNSET' }".into();
    world.write_config();
    assert_says!(
        world.refused(&["config", "check"]),
        "config.toml:5: github.token: the variable CORDON_TEST_UNSET is not set"
    );
    assert_says!(
        world.refused(&["--config", "absent.toml", "status"]),
        "absent.toml: cannot read the config"
    );
}

#[test]
fn config_check_reports_mistakes_and_missing_secrets_at_once() {
    let mut world = world("");
    world.top = "wokers = 2".into();
    world.forge = "token.file = 'absent'".into();
    world.sandbox = "memory = 4".into();
    world.write_config();
    assert_says!(
        world.refused(&["config", "check"]),
        "wokers",
        "github.token: cannot read",
        "sandbox.memory",
        "sandbox.image"
    );
}

#[test]
fn config_check_does_not_miss_the_default_token_in_the_place_of_one_that_it_refused() {
    let mut world = world("");
    world.forge = "token = 'literal'".into();
    world.environment = Vec::new();
    world.write_config();
    let mut check = world.command(&["config", "check"]);
    let refusal = Ran::of(check.env_remove("GITHUB_TOKEN")).stderr;
    assert!(
        refusal.contains("must not be written") && !refusal.contains("GITHUB_TOKEN"),
        "{refusal}"
    );
}

#[test]
fn a_config_works_as_people_type_it() {
    let mut world = world("fix");
    world.environment.clear();
    fs::write(world.path("token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
    world.forge += "\ntoken = { file = '~/token' }";
    let model = |url| format!("[model]\napi = 'openai'\nname = 'm'\nurl = '{url}'");
    let policy =
        |world: &mut World, [name, timeout, memory, url]: [&str; 4], save: fn(String) -> String| {
            world.repos = format!(
                "[[repo]]\nname = '{name}'\nworker.timeout = '{timeout}'\n\
                 sandbox.memory = '{memory}'\n{}",
                model(url.to_owned())
            );
            world.write_config();
            fs::write(
                world.path("config.toml"),
                save(fs::read_to_string(world.path("config.toml")).unwrap()),
            )
            .unwrap();
            world.cordon(&["config", "check"]);
            world.json(&["config", "show"])
        };
    let address = format!("{}/acme/app.git", world.api_url);
    let clean = policy(
        &mut world,
        ["acme/app", "90m", "4096MiB", "https://model.test"],
        |text| text,
    );

    for typed in [
        [&*address, "1h30m", "4g", "https://model.test/v1"],
        ["acme/app", "5400s", "4 GiB", "https://model.test/v1/"],
    ] {
        assert_eq!(
            policy(&mut world, typed, |text| format!(
                "\u{feff}{}",
                text.replace('\n', "\r\n")
            )),
            clean
        );
    }

    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
}

#[test]
fn the_config_and_state_have_their_usual_places() {
    let world = world("");
    let command = |arguments| {
        let mut command = world.command(arguments);
        command
            .env_remove("CORDON_CONFIG")
            .env_remove("XDG_CONFIG_HOME")
            .env("XDG_STATE_HOME", world.path("xdg"));
        Ran::of(&mut command).stderr
    };
    assert_says!(
        command(&["daemon"]),
        world.path(".config/cordon/config.toml").display()
    );
    assert_says!(
        command(&["jobs"]),
        world.path("xdg/cordon/cordon.sock").display()
    );
}

#[test]
fn with_no_daemon_a_command_says_how_to_start_one() {
    let mut world = world("").started();
    assert_says!(world.refused(&[]), "needs a terminal");
    assert_says!(world.refused(&["show", "7"]), "there is no job 7");
    assert_eq!(world.try_cordon(&["approve", "7"]).status, 2);

    world.crash();
    assert_says!(world.refused(&["status"]), "no daemon", "`cordon daemon`");
}

#[test]
fn a_state_directory_and_a_socket_have_one_daemon_each() {
    let first = world("").started();
    let mut second = world("");
    assert_says!(
        first.refused(&["daemon", "--socket", "other.sock"]),
        "another daemon is using"
    );

    second.top = format!("socket = '{}'", first.socket().display());
    second.write_config();
    assert_says!(second.refused(&["daemon"]), "another program is listening");
    assert_says!(
        second.refused(&["daemon", "--socket", "config.toml"]),
        "is not a socket"
    );
    assert_says!(
        second.refused(&["daemon", "--socket", &"x".repeat(120)]),
        "longer than"
    );

    // A half-edited config does not stop the operator from reaching the daemon.
    fs::write(
        first.path("config.toml"),
        "state_dir = 'state'\nhalf_typed = 1",
    )
    .unwrap();
    first.cordon(&["status"]);
}

#[test]
fn a_newer_database_is_refused() {
    let mut world = world("").started();
    world.stop();
    world
        .database()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    assert_says!(world.refused(&["daemon"]), "newer Cordon");
}

#[test]
fn logs_follows_a_job_live_from_the_queue_through_its_attempts() {
    let world =
        world("grep -q '\"run\": 1' $CORDON_JOB && echo first && exit 1; hold; echo after; fix")
            .started();

    world.cordon(&["pause"]);
    world.request("Fix");
    assert_says!(world.refused(&["logs", "1"]), "has not run yet");

    let mut follower = world
        .command(&["logs", "-f", "1"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    world.cordon(&["resume"]);
    assert!(lines.any(|line| line == "holding"));

    world.release(1, 2);
    assert_eq!(lines.collect::<Vec<_>>(), ["after"]);
    assert!(follower.wait().unwrap().success());
}

#[test]
fn outside_text_reaches_the_terminal_as_visible_text() {
    let script = concat!(
        r#"printf '\033]0;x\007 \342\200\256\n'; echo a >"$(printf 'a\033[2J')"; "#,
        r"ok '\u001b[2J\u009b'",
    );
    let world = world(script).started();

    let title = "Red \x1b[31m \u{202e}\u{9b}\nNext";
    world.wait(world.request(title), "awaiting_approval");
    for command in [
        &["jobs"][..],
        &["show", "1"],
        &["logs", "1"],
        &["jobs", "--json"],
        &["show", "1", "--json"],
        &["diff", "1", "--json"],
    ] {
        let output = world.cordon(command);
        assert!(
            !output.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']),
            "{command:?}: {output:?}"
        );
    }

    assert_says!(world.cordon(&["jobs"]), "Red ^[[31m <U+202E><U+009B>^JNext");
    assert_eq!(world.job(1)["title"], title);
}
