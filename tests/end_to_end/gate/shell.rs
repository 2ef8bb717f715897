//! `shell`, which opens a sandbox on a job's changes.

use std::process::{Child, Stdio};

use cordon_testkit::{Clock, Ran, Terminal, World, assert_says, docker, github::From, until};

use super::{assert_cannot_approve, description, digest, paths};
use crate::{
    review::{REVIEWER, after_poll},
    services::{ASK, service},
    step_command, world,
};

fn at_the_gate(settings: &str) -> World {
    let mut world = world("fix");
    world.repos += settings;
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    world
}

fn run(world: &World, options: &[&str], script: &str) -> Ran {
    world.try_cordon(&[&["shell", "1"], options, &["--", "sh", "-c", script]].concat())
}

/// Reads and removes the file in which `shell` says that it saved the operator's changes.
fn take_saved_patch(ran: &Ran) -> String {
    let (_, rest) = ran.stderr.split_once("--patch ").expect(&ran.stderr);
    let (path, _) = rest.split_once('`').unwrap();
    let patch = std::fs::read_to_string(path).unwrap();
    std::fs::remove_file(path).unwrap();
    patch
}

/// Opens a shell that runs until it is ended from outside, and returns its client.
fn open_and_wait(world: &World) -> Child {
    let mut command = world.command(&["shell", "1", "--", "sh", "-c", "touch up; sleep 600"]);
    let client = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
    until(|| world.path("state/work/1-1/shell/workspace/up").exists());
    client.unwrap()
}

#[test]
fn it_has_the_changes_the_dependencies_and_the_services_and_no_model() {
    let model = "[model]\napi = 'anthropic'\nurl = 'http://127.0.0.1:1'\nname = 'm'";
    let world =
        at_the_gate(&(step_command("setup", "echo a >installed") + &service("db", "") + model));
    let old = world.job(1);

    let script = format!(
        "{ASK}git diff | tail -1; cat installed; ask 'echo served'; id -u | grep -cx 0
         env | grep -c MODEL; touch /bin/a 2>/dev/null || echo read-only; echo b >b; exit 7"
    );
    let ran = run(&world, &[], &script);
    assert_eq!(
        ran.stdout, "+fixed\na\nserved\n0\n0\nread-only\n",
        "{}",
        ran.stderr
    );
    assert_eq!(ran.status, 7);

    assert_eq!(digest(&world.job(1)), digest(&old));
    assert_says!(
        world.cordon(&["audit", "replay", "1", "--json"]),
        "shell_opened"
    );
    world.cordon(&["audit", "verify"]);
    world.until_clean();

    let piped = world
        .shell("echo in | cordon shell 1 -- tr a-z A-Z")
        .output();
    assert_eq!(piped.unwrap().stdout, b"IN\n");
}

#[test]
fn with_amend_what_the_operator_changes_becomes_a_plan_or_else_a_patch() {
    let world = at_the_gate(&(step_command("setup", "echo a >installed") + "verify = ['ls']"));
    let old = world.job(1);
    assert_says!(run(&world, &["--amend"], "true").stderr, "no new plan");

    let failed = run(&world, &["--amend"], "echo mine >mine; false");
    assert_says!(
        failed.stderr,
        "the command failed",
        "cordon amend 1 --patch"
    );
    assert_says!(take_saved_patch(&failed), "+mine");

    let too_large = run(
        &world,
        &["--amend"],
        "echo mine >>README.md; truncate -s 300M build",
    );
    assert_says!(too_large.stderr, "Every new file is left out");
    assert_says!(take_saved_patch(&too_large), "+mine");
    assert_eq!(digest(&world.job(1)), digest(&old));

    let amended = run(&world, &["--amend"], "echo mine >mine");
    assert_eq!(amended.status, 0);
    assert_says!(take_saved_patch(&amended), "+mine");
    let new = world.wait(1, "awaiting_approval");
    assert_eq!(paths(&new), ["README.md", "mine"]);
    assert_says!(description(&new), "An operator changed `mine`.");
    assert_says!(world.cordon(&["logs", "1", "--step", "verify"]), "mine");
    assert_cannot_approve(&world, &old);

    run(&world, &["--amend"], "echo a >CODEOWNERS");
    assert_eq!(world.wait(1, "needs_attention")["reason"], "protected_path");
}

#[test]
fn it_has_a_real_terminal_that_the_sandbox_cannot_use_against_the_operator() {
    let world = at_the_gate("");
    let terminal = Terminal::open(&world, "cordon shell 1");
    let enter = |line: &str, shown: &str| {
        terminal.tmux(&["send-keys", "-l", line]);
        terminal.press("Enter", shown)
    };
    terminal.shows("$");
    enter("stty size", "24 80");
    terminal.tmux(&["resize-window", "-x", "100", "-y", "30"]);
    enter("until stty size | grep '^3'; do :; done", "30 100");

    enter("echo sleep$((1))ng; sleep 600", "sleep1ng");
    terminal.press("C-c", "^C");
    enter("echo status $?", "status 130");

    enter(
        r"printf '\033]52;c;aGk=\007\033]2;owned\007\033[6n\033[31mr%sd\n' e",
        "red",
    );
    let received = terminal.received();
    assert!(received.contains("\x1b[31mred"), "{received:?}");
    assert!(
        !received.contains("\x1b]") && !received.contains("\x1b[6n"),
        "{received:?}"
    );

    // Other keys in between make the presses ordinary input.
    enter("echo rea$((1))y; head -n 1 | od -An -tx1", "rea1y");
    terminal.tmux(&["send-keys", "C-]", "C-]", "a", "C-]"]);
    terminal.press("Enter", "1d 1d 61 1d 0a");

    enter("trap '' INT; echo stu$((1))k; sleep 600", "stu1k");
    terminal.tmux(&["send-keys", "C-]", "C-]", "C-]"]);
    terminal.shows("you left the shell");
    assert!(terminal.echoes());
    world.until_clean();
}

#[test]
fn it_ends_with_its_client_with_the_daemon_and_at_stop_all() {
    let mut world = at_the_gate("");
    let mut client = open_and_wait(&world);
    assert_says!(run(&world, &[], "true").stderr, "has a shell open already");
    client.kill().unwrap();
    client.wait().unwrap();
    world.until_clean();

    let mut client = open_and_wait(&world);
    let shell = format!("cordon-{}-1-1-shell", world.installation());
    world.crash();
    client.wait().unwrap();
    // Only the helper is left, which waits to deliver its report.
    until(|| docker(&["top", &shell]).lines().count() == 2);
    world.start();
    world.until_clean();

    let client = open_and_wait(&world);
    world.cordon(&["stop-all"]);
    let said = client.wait_with_output().unwrap().stderr;
    assert_says!(String::from_utf8_lossy(&said), "`cordon stop-all` was run");
    assert_says!(run(&world, &[], "true").stderr, "cordon resume");
    world.until_clean();
}

#[test]
fn it_opens_on_unfinished_work_and_on_a_forks_code_with_a_forks_confinement() {
    let script = format!("[ $CORDON_KIND = review ] || {{ echo half >half; exit 1; }}\n{REVIEWER}");
    let mut world = world(&script);
    world.worker += "\nattempts = 1";
    world.sandbox += "\nnetwork = 'unrestricted'";
    world.repos += "review = true\nreview_forks = true";
    world.start();

    let look = |job, file| {
        let script = format!("cat {file}; grep -c eth /proc/net/dev; true");
        world.cordon(&["shell", job, "--", "sh", "-c", &script])
    };
    world.wait(world.request("Fix"), "failed");
    assert_eq!(look("1", "half"), "half\n1");

    world
        .github
        .open_pull("stranger", From::Fork, "echo theirs >theirs");
    after_poll(&world, 2, "awaiting_approval");
    assert_eq!(look("2", "theirs"), "theirs\n0");
    assert_says!(world.refused(&["shell", "2", "--amend"]), "has no commit");
}

#[test]
fn a_change_that_adds_a_secret_gets_no_network_and_the_host_gets_no_shell() {
    let mut world = world("echo ghp_$(seq 10 27 | tr -d '\\n' | tr 12 aB) >key; ok");
    world.sandbox += "\nnetwork = 'unrestricted'";
    world.start();
    world.wait(world.request("Fix"), "needs_attention");

    let ran = run(&world, &[], "grep -c eth /proc/net/dev");
    assert_eq!(ran.stdout, "0\n");
    assert_says!(ran.stderr, "adds a secret");

    world.sandbox = "executor = 'host'\ntrust_host = true".into();
    world.restart();
    assert_says!(
        run(&world, &[], "true").stderr,
        "all the rights of the daemon"
    );
}

#[test]
fn gc_spares_a_job_while_its_shell_is_open_and_a_queued_job_gets_none() {
    let mut world = world("fix");
    let clock = Clock::of(&mut world);
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    world.cordon(&["discard", "1"]);
    world.until_clean();

    let mut client = open_and_wait(&world);
    clock.shift_by_days(31);
    assert!(!world.cordon(&["gc"]).contains("job 1"));
    assert_says!(world.cordon(&["diff", "1"]), "+fixed");
    client.kill().unwrap();
    client.wait().unwrap();

    world.cordon(&["pause"]);
    world.request("Later");
    assert_says!(world.refused(&["shell", "2"]), "job 2 is queued");
}
