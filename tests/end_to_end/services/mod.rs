//! Services, with a small server in place of a database. `databases` has the real ones.

mod config;
mod confinement;
mod failures;
mod lifetime;
mod readiness;

use cordon_testkit::{Terminal, World, assert_says, docker, service_image};
use serde_json::json;

use crate::{step_command, world};

/// A shell function that runs a script inside the service on the port `$port`, or on 5000.
pub const ASK: &str = r#"
ask() { wget -qO- --post-data "$1" "http://${host:-127.0.0.1}:${port:-5000}/cgi-bin/sh"; }
"#;

/// Returns a `[[repo.service]]` table. Its image exposes port 5000, and listens there.
pub fn service(name: &str, settings: &str) -> String {
    service_of(name, &["EXPOSE 5000"], settings)
}

fn service_of(name: &str, instructions: &[&str], settings: &str) -> String {
    let image = service_image(instructions);
    format!("\n[[repo.service]]\nname = '{name}'\nimage = '{image}'\n{settings}\n")
}

/// Returns the line that makes a shell script the service's command.
pub fn runs(script: &str) -> String {
    step_command("command", script)
}

/// Sets up a world whose worker can call `ask`, with one service called `db`.
fn with_a_service(script: &str, settings: &str) -> World {
    let mut world = world(&format!("{ASK}{script}"));
    world.repos += &service("db", settings);
    world
}

fn service_log(world: &World, job: u64, step: &str, name: &str) -> String {
    let job = job.to_string();
    let arguments = ["logs", &job, "--step", step, "--service", name];
    world.try_cordon(&arguments).stdout
}

/// Returns the names of the daemon's containers that are running, without the installation's id.
fn running(world: &World) -> Vec<String> {
    let installation = world.installation();
    let ours = format!("label=cordon.installation={installation}");
    let listed = docker(&["ps", "--filter", &ours, "--format", "{{.Names}}"]);

    let prefix = format!("cordon-{installation}-");
    let mut names: Vec<_> = listed.lines().map(|it| it.replace(&prefix, "")).collect();
    names.sort();
    names
}

#[test]
fn a_row_that_the_agent_inserted_is_absent_in_verify() {
    let mut world = world(&format!(
        "{ASK}ask 'echo mine >/data/row'; host=db ask 'cat /data/row'; cat $CORDON_PROMPT; fix"
    ));
    world.sandbox += "\nenv = { STORE_URL = 'http://db:5000' }";
    world.repos += &step_command(
        "verify",
        &format!("{ASK}ask 'ls /data; echo asked >/proc/$(cat /run/store/pid)/fd/1'"),
    );
    world.repos += &service("db", "");
    world.start();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert!(world.log(1).starts_with("mine\n"), "{}", world.log(1));
    assert_says!(
        world.log(1),
        "These services are running",
        "- `db`",
        "STORE_URL"
    );
    assert_eq!(
        world.cordon(&["logs", "1", "--step", "verify"]),
        "link\nold\nsame"
    );

    assert_eq!(
        job["runs"][0]["services"][1],
        json!({ "step": "verify", "name": "db" })
    );
    assert_says!(
        service_log(&world, 1, "verify", "db"),
        "entered as",
        "asked"
    );
    assert_says!(
        world.refused(&["logs", "1", "--service", "cache"]),
        "no such service",
        "It has: db"
    );
    world.until_clean();

    // The log of a service is evidence too.
    world.cordon(&["audit", "verify"]);
    std::fs::write(world.path("state/logs/1-1-agent.service-db"), "").unwrap();
    assert_says!(
        world.refused(&["audit", "verify"]),
        "service-db was altered"
    );
}

#[test]
fn two_runs_use_the_same_port_and_do_not_see_each_other() {
    let script = r#"ask "touch /data/$title"; hold; ask 'cd /data; echo [A-Z]*'; fix"#;
    let world = with_a_service(script, "").started();
    let jobs = ["One", "Two"].map(|title| (world.request(title), title));
    for (job, _) in jobs {
        world.until_held(job);
    }

    for (job, title) in jobs {
        world.release(job, 1);
        world.wait(job, "awaiting_approval");
        assert_eq!(world.log(job), format!("holding\n{title}\n"));
    }
}

#[test]
fn each_service_has_its_own_command_and_variables() {
    let script = "ask 'echo a=$COLOUR'; port=5001 ask 'echo b=$COLOUR'; echo c=$COLOUR; fix";
    let mut world = with_a_service(script, "");
    world.repos += &service_of(
        "cache",
        &[],
        "entrypoint = ['env', 'PORT=5001']\ncommand = ['serve']\nenv = { COLOUR = 'red' }",
    );
    world.start();

    world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(world.log(1), "a=\nb=red\nc=\n");
    assert_says!(service_log(&world, 1, "agent", "db"), "entered");
    assert!(!service_log(&world, 1, "agent", "cache").contains("entered"));
}

#[test]
fn services_get_ready_while_setup_runs_and_setup_has_only_those_that_it_is_given() {
    let mut world = world(&format!("{ASK}port=5001 ask 'ls /data'; fix"));
    world.repos += &step_command(
        "setup",
        &format!(
            "{ASK}ask true 2>/dev/null || echo no db; port=5001 ask 'touch /data/row; echo queue'
             until [ -e /output/go ]; do sleep 0.05; done"
        ),
    );
    world.repos += &service("db", "");
    world.repos += &service_of("queue", &[], "in_setup = true\nenv = { PORT = 5001 }");
    world.start();

    world.request("Fix");
    let setup_log = || world.try_cordon(&["logs", "1", "--step", "setup"]).stdout;
    cordon_testkit::until_it_says("no db\nqueue\n", setup_log);
    cordon_testkit::until_it_says("entered", || service_log(&world, 1, "agent", "db"));
    assert_eq!(world.job(1)["state"], "preparing");

    let setup = format!("cordon-{}-1-1-setup", world.installation());
    let memory = docker(&["inspect", "--format", "{{.HostConfig.Memory}}", &setup]);
    assert_eq!(memory, (2u64 << 30).to_string());

    world.release(1, 1);
    world.wait(1, "awaiting_approval");
    assert_eq!(world.log(1), "link\nold\nsame\n");
}

#[test]
fn the_console_shows_the_output_of_each_service() {
    let world = with_a_service("hold", "").started();
    world.until_held(world.request("Fix"));

    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("running, run 1");
    terminal.press("Enter", "holding");
    assert_says!(terminal.press("s", "entered as store"), "service db");
    terminal.press("s", "holding");
}

#[test]
fn a_services_name_does_not_go_to_the_proxy() {
    let mut world = with_a_service("echo $no_proxy $JAVA_TOOL_OPTIONS; fix", "");
    world.sandbox += "\nnetwork = 'allowlist'";
    world.start();

    world.wait(world.request("Fix"), "awaiting_approval");
    assert_says!(
        world.log(1),
        "::1,db ",
        "nonProxyHosts=localhost|127.*|[::1]|db "
    );
}
