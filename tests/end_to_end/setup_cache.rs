//! `setup_cache`, which keeps what the base's `setup` fetched.

use cordon_testkit::{Clock, World, assert_says, github::From};

use crate::{
    review::{REVIEWER, after_poll},
    step_command, world,
};

/// Installs what `deps.lock` names, into the cache and into the workspace, unless it is there.
const INSTALL: &str = r#"
[ ! -e hook.sh ] || . ./hook.sh
if [ -e $CORDON_CACHE/package ]; then echo warm; else
    echo fetched; mkdir -p $CORDON_CACHE vendor/a/.git; cp deps.lock $CORDON_CACHE/package
    cp deps.lock vendor/a/.git/package; ln -s /output/cache/package vendor/link
fi
cat $CORDON_CACHE/package vendor/a/.git/package vendor/link | uniq"#;

fn caching(script: &str, settings: &str) -> World {
    let mut world = world(script);
    world.repo.commit("echo v1 >deps.lock");
    world.repos += &step_command("setup", INSTALL);
    world.repos += &format!("setup_cache = ['*.lock']\n{settings}\n");
    world
}

fn log_of(world: &World, job: u64, step: &str) -> String {
    world.cordon(&["logs", &job.to_string(), "--step", step])
}

/// Runs a new fix to the gate, and returns what its `setup` printed.
fn setup_of_a_fix(world: &World) -> String {
    let job = world.request("Fix");
    world.wait(job, "awaiting_approval");
    log_of(world, job, "setup")
}

#[test]
fn a_worker_that_poisons_its_cache_does_not_affect_its_checks_or_the_next_job() {
    let poison = "echo poison | tee -a $CORDON_CACHE/package >>vendor/a/.git/package; fix";
    let settings = "verify = ['cat', 'vendor/link']";
    for world in [
        caching(poison, settings),
        caching(poison, settings).as_ordinary_user(),
    ] {
        let world = world.started();
        assert_eq!(setup_of_a_fix(&world), "fetched\nv1");
        assert_eq!(log_of(&world, 1, "verify_setup"), "warm\nv1");
        assert_eq!(log_of(&world, 1, "verify"), "v1");

        assert_eq!(setup_of_a_fix(&world), "warm\nv1");
        let files = &world.job(2)["files"];
        assert_eq!(files.as_array().unwrap().len(), 1, "{files}");
    }
}

#[test]
fn the_named_files_the_command_and_the_variables_key_the_cache() {
    let mut world = caching("fix", "").started();
    assert_eq!(setup_of_a_fix(&world), "fetched\nv1");
    world.repo.commit("echo other >code");
    assert_eq!(setup_of_a_fix(&world), "warm\nv1");
    world.repo.commit("echo v2 >deps.lock");
    assert_eq!(setup_of_a_fix(&world), "fetched\nv2");

    let changes: [fn(&mut World); 4] = [
        |world| world.repos = world.repos.replace("| uniq", "| sort -u"),
        |world| world.sandbox += "\nenv = { CI = '1' }",
        |world| world.repos += "setup_allow = ['example.com']",
        |world| {
            world.sandbox = world
                .sandbox
                .replace(&*cordon_testkit::IMAGE, &other_image())
        },
    ];
    for change in changes {
        change(&mut world);
        world.reload();
        assert_eq!(setup_of_a_fix(&world), "fetched\nv2");
    }

    let kept = std::fs::read_dir(world.path("state/caches/acme+app")).unwrap();
    assert_eq!(kept.count(), 3);
}

fn other_image() -> String {
    cordon_testkit::service_image(&["EXPOSE 5000"])
}

#[test]
fn a_setup_that_ran_a_workers_change_never_fills_the_cache() {
    // The first attempt's change has its own key, and its `setup` leaves poison. The second attempt
    // starts from that change.
    let script = "echo v2 >deps.lock
        echo 'mkdir -p $CORDON_CACHE; touch $CORDON_CACHE/poison' >hook.sh; fix";
    let mut world = caching(script, "verify = ['test', '!', '-e', 'hook.sh']");
    world.worker += "\nattempts = 2";
    world.start();
    world.wait(world.request("Fix"), "needs_attention");
    assert_eq!(log_of(&world, 1, "setup"), "fetched\nv2");
    assert_eq!(log_of(&world, 1, "verify_setup"), "fetched\nv2");

    let caches = world.path("state/caches");
    assert_eq!(
        world
            .repo
            .sh(&format!("find {} -name poison", caches.display())),
        ""
    );
}

#[test]
fn a_pull_request_and_a_fork_can_use_the_cache_and_never_fill_it() {
    let script = format!("if [ $CORDON_KIND = review ]; then {REVIEWER}\nelse fix; fi");
    let world = caching(&script, "review = true\nreview_forks = true").started();

    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    after_poll(&world, 1, "awaiting_approval");
    world.github.open_pull("stranger", From::Fork, "echo b >b");
    after_poll(&world, 2, "awaiting_approval");
    assert_eq!(log_of(&world, 2, "setup"), "fetched\nv1");
    assert_eq!(setup_of_a_fix(&world), "fetched\nv1");

    // The fork's commit has a link where the cache has a directory.
    let outside = world.path("outside");
    std::fs::create_dir(&outside).unwrap();
    let link = format!(
        "ln -s {} vendor; echo 'echo linked; exit' >hook.sh",
        outside.display()
    );
    world.github.open_pull("stranger", From::Fork, &link);
    after_poll(&world, 4, "awaiting_approval");
    assert_eq!(log_of(&world, 4, "setup"), "linked");
    assert_eq!(std::fs::read_dir(outside).unwrap().count(), 0);

    world.github.open_pull("stranger", From::Fork, "echo c >c");
    after_poll(&world, 5, "awaiting_approval");
    assert_eq!(log_of(&world, 5, "setup"), "warm\nv1");
}

#[test]
fn a_fork_does_not_get_what_was_fetched_from_a_private_host() {
    let script = format!("if [ $CORDON_KIND = review ]; then {REVIEWER}\nelse fix; fi");
    let settings = "review = true\nreview_forks = true\nsetup_allow = ['internal:localhost:1']";
    let world = caching(&script, settings).started();
    assert_eq!(setup_of_a_fix(&world), "fetched\nv1");

    world.github.open_pull("stranger", From::Fork, "echo b >b");
    after_poll(&world, 2, "awaiting_approval");
    assert_eq!(log_of(&world, 2, "setup"), "fetched\nv1");
}

#[test]
fn a_revision_never_fills_the_cache() {
    let world = caching("fix", "").started();
    world.publish(world.request("Fix"));

    let pull = world.github.pull(2);
    pull.push("echo v2 >deps.lock");
    pull.review("maintainer", "CHANGES_REQUESTED", "Again");
    after_poll(&world, 2, "awaiting_approval");
    assert_eq!(log_of(&world, 2, "setup"), "fetched\nv2");

    world.repo.commit("echo v2 >deps.lock");
    assert_eq!(setup_of_a_fix(&world), "fetched\nv2");
}

#[test]
fn a_setup_that_fails_on_its_own_cache_is_run_again_without_it() {
    let world = caching("fix", "");
    world.repo.commit("echo 'mkdir build' >hook.sh");
    let world = world.started();
    setup_of_a_fix(&world);

    assert_eq!(setup_of_a_fix(&world), "fetched\nv1");
    let job = world.job(2);
    assert_eq!(job["attempts_spent"], 0);
    assert_says!(job["cautions"], "Make `setup` safe to run twice");
    let kept = std::fs::read_dir(world.path("state/caches/acme+app")).unwrap();
    assert_eq!(kept.count(), 0);
}

#[test]
fn gc_clears_a_cache_that_has_not_been_used_for_the_retention() {
    let mut world = caching("fix", "");
    let clock = Clock::of(&mut world);
    world.start();
    setup_of_a_fix(&world);
    assert!(!world.cordon(&["gc"]).contains("setup_cache"));

    clock.shift_by_days(31);
    assert_says!(world.cordon(&["gc"]), "a `setup_cache` of acme/app");
    let kept = std::fs::read_dir(world.path("state/caches/acme+app")).unwrap();
    assert_eq!(kept.count(), 0);
}

#[test]
fn the_key_needs_setup_a_sandbox_and_paths_within_the_repository() {
    let mut world = world("fix");
    world.repos += "setup_cache = ['a']";
    world.write_config();
    assert_says!(
        world.refused(&["config", "check"]),
        "has no effect",
        "setup"
    );

    let mut world = caching("fix", "");
    world.sandbox = "executor = 'host'\ntrust_host = true".into();
    world.write_config();
    assert_says!(
        world.refused(&["config", "check"]),
        "cannot keep a worker from changing"
    );

    world.repos = world.repos.replace("*.lock", "../a");
    world.write_config();
    assert_says!(
        world.refused(&["config", "check"]),
        "a path within the repository"
    );
}

#[test]
fn what_was_built_from_a_file_does_not_outlast_that_file() {
    let mut world = world("rm -f a.src; fix");
    world.repo.commit("touch a.src b.src");
    let build =
        "ls $CORDON_CACHE *.out || true; mkdir -p $CORDON_CACHE; touch $CORDON_CACHE/fetched
                 for source in *.src; do touch ${source%.src}.out; done";
    world.repos += &step_command("setup", build);
    world.repos += "setup_cache = ['README.lock']\nverify = ['sh', '-c', 'echo *.out']";
    world.start();

    setup_of_a_fix(&world);
    assert_eq!(log_of(&world, 1, "verify"), "b.out");
    assert_says!(log_of(&world, 1, "verify_setup"), "fetched");

    // Once the base lacks the file too, its `setup` fills the cache anew.
    world.repo.commit("git rm -q a.src");
    assert!(!setup_of_a_fix(&world).contains("b.out"));
    assert_says!(setup_of_a_fix(&world), "b.out");
}
