//! The steps around an agent: `setup`, services, checks and an operator's shell.

use cordon_testkit::{assert_says, until_it_says};

use super::On;
use crate::{
    proof::{WITH_A_REPORT, proving},
    services::{ASK, runs, service},
    step_command,
};

pub fn a_fix_is_proven_by_fresh_checks(on: On) {
    let world = on.apply(proving(WITH_A_REPORT, "")).started();
    let job = world.wait(world.request("fix test"), "awaiting_approval");
    assert_eq!(job["proof"]["verdict"], "proven");
    assert_says!(job["proof"], "tests/three.sh");
    world.until_clean();
}

pub fn setup_hands_its_files_on_and_its_cache_is_safe_from_the_worker(on: On) {
    let install = "[ -e vendor/a ] && echo warm || { mkdir -p vendor $CORDON_CACHE
                   echo a >vendor/a; echo b >$CORDON_CACHE/b; }; echo made >generated
                   echo '{}' >$CORDON_RESULT";
    let use_them = "cat vendor/a $CORDON_CACHE/b generated | xargs";
    let script = format!("{use_them}; ls $output; echo poison >vendor/a; fix");
    let mut world = on.world(&script);
    world.repo.commit("echo vendor/ >.gitignore");
    world.repos += &step_command("setup", install);
    world.start();

    for cache in ["", "setup_cache = ['README.md']\n", ""] {
        world.repos += cache;
        world.reload();
        let id = world.request("Fix");
        let job = world.wait(id, "awaiting_approval");
        assert_eq!(world.log(id), "a b made\ncache\n");
        assert_eq!(
            job["files"].as_array().unwrap().len(),
            1,
            "{}",
            job["files"]
        );
    }
    assert_eq!(world.cordon(&["logs", "3", "--step", "setup"]), "warm");
}

pub fn a_service_is_fresh_for_each_step_and_its_end_is_named(on: On) {
    let mut world = on.world(&format!(
        "{ASK}ask 'echo mine >/data/row'; host=db ask 'cat /data/row; ls /workspace 2>/dev/null'; fix"
    ));
    world.repos += &step_command("verify", &format!("{ASK}ask 'cat /data/row || echo fresh'"));
    world.repos += &service("db", "");
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(world.log(1).trim(), "mine");
    assert_says!(world.cordon(&["logs", "1", "--step", "verify"]), "fresh");
    world.until_clean();

    world.repos += &service("broken", &runs("echo no room; exit 3"));
    world.reload();
    let id = world.request("Fix");
    let wait = until_it_says("no room", || world.job(id)["wait"].to_string());
    assert_says!(wait, "the service `broken` exited with status 3");
}

pub fn a_shell_has_the_change_and_can_amend_it(on: On) {
    let world = on.world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");

    let piped = world
        .shell("echo in | cordon shell 1 --amend -- sh -c 'tail -n 1 README.md; cat >new'")
        .output();
    let piped = piped.unwrap();
    assert_says!(String::from_utf8_lossy(&piped.stdout), "fixed");
    assert!(piped.status.success(), "{piped:?}");
    assert_says!(world.cordon(&["diff", "1"]), "+fixed", "+in");
    world.until_clean();
}
