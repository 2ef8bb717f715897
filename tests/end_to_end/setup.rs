//! `setup`, which installs dependencies before the agent.

use cordon_testkit::{assert_says, github::From, until_it_says};
use serde_json::json;

use crate::{
    gateway::proxy::{allowing, server},
    review::REVIEWER,
    step_command, world,
};

#[test]
fn setup_has_its_own_allowlist_and_its_cache_reaches_an_agent_with_no_egress() {
    let (port, heard) = server();
    let fetch =
        format!("no_proxy= http_proxy=http://127.0.0.1:8787 wget -qO- http://localhost:{port}/");
    let mut world = allowing(
        &format!("{fetch} || echo no egress; cat $CARGO_HOME/a; fix"),
        &[],
    );
    world.sandbox += "\n";
    world.sandbox = world.sandbox.replace("network = 'allowlist'", "");
    world.repos += &step_command(
        "setup",
        &format!("mkdir -p $CARGO_HOME; ls $CARGO_HOME; {fetch} | tee $CARGO_HOME/a"),
    );
    world.repos += &format!("setup_allow = ['internal:localhost:{port}']\nauto_approve = ['fix']");
    world.start();

    // A stranger's job whose setup could read a private host needs a person.
    world
        .github
        .open_issue("acme/app", "stranger", "Fix", "")
        .label("maintainer");
    world.cordon(&["poll"]);
    assert_eq!(
        world.wait(1, "awaiting_approval")["runs"][0]["steps"],
        json!(["setup", "agent"])
    );
    assert_says!(world.log(1), "no egress\npackage");
    assert_says!(
        world.cordon(&["evidence", "1", "--step", "setup"]),
        &format!("localhost:{port}")
    );
    assert_says!(
        world.cordon(&["audit", "replay", "1", "--json"]),
        "\"allowed\""
    );
    assert_eq!(heard.try_iter().count(), 1);

    world.wait(world.request("Another"), "done");
    assert_eq!(
        world.cordon(&["logs", "2", "--step", "setup"]),
        "package",
        "no cache is shared"
    );
    assert_says!(
        world.refused(&["logs", "2", "--step", "verify"]),
        "It has: setup, agent"
    );

    world.cordon(&["audit", "verify"]);
    world.until_clean();
}

#[test]
fn what_setup_changes_is_not_the_workers_change() {
    let mut world = world("touch lock; echo worker | tee -a both made/edited >made/new; ok");
    world
        .repo
        .commit("for name in lock both gone; do echo base >$name; done");
    world.repos += &step_command(
        "setup",
        "mkdir made; rm gone; echo setup | tee -a lock both made/kept made/edited",
    );
    world.start();

    let commit = world.publish(world.request("Fix"));
    assert_eq!(
        world
            .repo
            .sh(&format!("git diff --name-status trunk {commit} | xargs")),
        "M both A made/new"
    );
    assert_says!(
        world.job(1)["cautions"],
        "as by `setup`: both\"",
        "(`setup` made it): made/edited\""
    );
}

#[test]
fn setup_is_no_mutation_of_a_review_but_the_gate_says_what_it_changed() {
    let mut world = world(&format!(
        "{REVIEWER} [ -e sly ] && echo more >>README.md; judge pass"
    ));
    world.repos += &(step_command("setup", "echo setup >>README.md") + "review = true");
    world.start();

    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >sly");
    world.cordon(&["poll"]);
    assert_says!(
        world.wait(1, "awaiting_approval")["cautions"],
        "`setup` changed README.md"
    );
    assert_eq!(
        world.wait(2, "needs_attention")["reason"],
        "mutation_violation"
    );
}

#[test]
fn setup_cannot_write_the_result_and_its_failure_spends_attempts() {
    let mut world = world("true");
    let script = concat!(
        r#"echo '{"status":"success"}' >$CORDON_RESULT; "#,
        "if grep -q Slow $CORDON_JOB; then sleep 600; fi",
    );
    world.repos += &step_command("setup", script);
    world.worker += "\nattempts = 1";
    world.start();

    assert_says!(
        world.wait(world.request("Forged"), "failed")["detail"],
        "the result file"
    );

    world.repos += "setup_timeout = '5s'";
    world.restart();
    let slow = world.request("Slow");
    assert_says!(
        world.wait(slow, "failed")["detail"],
        "`setup` ran past its `setup_timeout` of 5s"
    );
}

#[test]
fn setup_is_killed_with_its_job_and_made_again_after_a_crash() {
    let mut world = world("fix");
    world.repos += &step_command("setup", "echo installing; sleep 600");
    world.start();

    world.request("Fix");
    let installing = |world: &cordon_testkit::World, run| {
        until_it_says("installing", || {
            world
                .try_cordon(&["logs", "1", "--run", run, "--step", "setup"])
                .stdout
        })
    };
    installing(&world, "1");
    world.crash();
    world.start();

    installing(&world, "2");
    assert_eq!(
        json!([world.job(1)["step"], world.job(1)["attempts_spent"]]),
        json!(["setup", 0])
    );

    world.cordon(&["kill", "1"]);
    world.until_clean();
}

#[test]
fn each_package_manager_is_pointed_at_the_cache_in_setup_and_in_the_agent() {
    let list = "env | grep =/output/cache | cut -d= -f1 | sort | xargs";
    let mut world = world(&format!("{list}; ok"));
    world.repos += &step_command("setup", list);
    world.start();

    world.wait(world.request("Fix"), "done");
    for step in ["setup", "agent"] {
        assert_eq!(
            world.cordon(&["logs", "1", "--step", step]),
            "CARGO_HOME CORDON_CACHE COREPACK_HOME COURSIER_CACHE GOCACHE GOMODCACHE GOPATH \
             GRADLE_USER_HOME MAVEN_OPTS MAVEN_USER_HOME PIPX_BIN_DIR PIPX_HOME PIP_CACHE_DIR \
             POETRY_CACHE_DIR PYTHONUSERBASE SBT_OPTS UV_CACHE_DIR UV_TOOL_BIN_DIR UV_TOOL_DIR \
             YARN_GLOBAL_FOLDER npm_config_cache npm_config_prefix"
        );
    }
}

#[test]
fn a_program_that_setup_installs_is_on_the_path_and_replaces_none_of_the_images() {
    let setup = "install() { mkdir -p $1; echo \"echo $2 from setup\" >$1/$2; chmod +x $1/$2; }
        install $PYTHONUSERBASE/bin linter; install $CARGO_HOME/bin nextest
        install $GOPATH/bin stringer; install $CORDON_CACHE/bin tool; install $CORDON_CACHE/bin sh";
    let mut world = world("linter; nextest; stringer; tool; which sh | cut -d/ -f2; ok");
    world.repos += &step_command("setup", setup);
    world.start();

    world.wait(world.request("Fix"), "done");
    let log = world.log(1);
    assert_says!(
        log,
        "linter from setup\nnextest from setup\nstringer from setup\ntool from setup"
    );
    assert!(!log.contains("output"), "{log}");
}
