//! With `git = "scratch"`, the worker may write a repository that the host never reads.

use cordon_testkit::{World, assert_says, github::From};

use crate::{
    review::{REVIEWER, after_poll},
    step_command, world,
};

const EVERYDAY_GIT: &str = "set -e
    echo draft >>README.md; git stash -q; git diff --quiet; git stash pop -q
    git restore README.md
    git bisect start HEAD HEAD~2 >/dev/null
    git bisect run test ! -e bug | grep -c 'is the first bad commit'; git bisect reset >/dev/null 2>&1
    git mv bug feature; git commit -qm Mine; git tag mine";

fn with_scratch(script: &str) -> World {
    let mut world = world(script);
    world.sandbox += "\ngit = 'scratch'";
    world.worker += "\nattempts = 1";
    world
}

fn changes_in(world: &World, commit: &str) -> String {
    let diff = format!("git diff --no-renames --name-status trunk {commit} | xargs");
    world.repo.sh(&diff)
}

#[test]
fn stash_bisect_mv_and_commit_work_and_only_the_files_are_taken() {
    let script = format!("{EVERYDAY_GIT}; find .git -type f -links +1 -o -name alternates; ok");
    let mut on_the_host = with_scratch(&script);
    on_the_host.sandbox = "executor = 'host'\ntrust_host = true\ngit = 'scratch'".into();
    let ordinary = with_scratch(&script).as_ordinary_user();

    for mut world in [with_scratch(&script), ordinary, on_the_host] {
        world.repo.commit("echo a >bug");
        let base = world.repo.commit("echo b >later");
        world.repos += &step_command("verify", "git tag; git commit -q --allow-empty -m Check");
        world.start();

        let commit = world.publish(world.request("Fix"));
        assert_eq!(world.log(1), "1\n");
        assert_eq!(world.cordon(&["logs", "1", "--step", "verify"]), "");
        assert_eq!(changes_in(&world, &commit), "D bug A feature");
        assert_eq!(
            world
                .repo
                .sh(&format!("git log -1 --format='%P %s' {commit}; git tag")),
            format!("{base} Fix it")
        );
        world.until_clean();
    }
}

#[test]
fn hooks_config_and_attributes_in_it_do_nothing_on_the_host() {
    let mut world = with_scratch("").as_ordinary_user();
    let ran = world.path("ran");
    world.script = format!(
        r#"printf '#!/bin/sh\ntouch {}\n' >.git/run; chmod +x .git/run
        for hook in pre-commit post-commit pre-push post-index-change reference-transaction; do
            cp .git/run .git/hooks/$hook
        done
        for key in core.fsmonitor filter.all.clean diff.external; do git config $key .git/run; done
        echo '* filter=all' >.git/info/attributes; echo new >.git/info/exclude
        rm .git/index; mkfifo .git/index; chmod 0 .git/objects
        echo new >new; fix"#,
        ran.display()
    );
    world.start();

    let commit = world.publish(world.request("Fix"));
    assert_eq!(changes_in(&world, &commit), "M README.md A new");
    assert!(!ran.exists());
    world.until_clean();
}

#[test]
fn a_link_that_setup_leaves_in_its_place_is_not_followed() {
    let mut world = with_scratch("cat .git/kept 2>/dev/null || echo unseen; fix");
    let elsewhere = world.path("elsewhere").display().to_string();
    world
        .repo
        .sh(&format!("mkdir {elsewhere}; echo kept >{elsewhere}/kept"));
    world.repos += &step_command("setup", &format!("rm -rf .git; ln -s {elsewhere} .git"));
    world.start();

    let commit = world.publish(world.request("Fix"));
    assert_eq!(world.log(1), "unseen\n");
    assert_eq!(changes_in(&world, &commit), "M README.md");
    world.until_clean();
    assert_eq!(world.repo.sh(&format!("cat {elsewhere}/*")), "kept");
}

#[test]
fn it_counts_towards_disk() {
    let mut world = with_scratch("head -c 40000000 /dev/zero >.git/big; fix");
    world.sandbox += "\ndisk = '16MiB'";
    world.start();

    let job = world.wait(world.request("Fix"), "failed");
    assert_says!(job["detail"], "filled its `disk`");
}

#[test]
fn a_reviewer_may_move_about_in_it_but_cannot_hide_a_change_in_a_commit() {
    let mut world = with_scratch(&format!(
        "{REVIEWER} git checkout -q origin/trunk; git checkout -q -
         [ ! -e sly ] || {{ echo more >>README.md; git commit -qam Hidden; }}"
    ));
    world.repos += "review = true";
    world.start();

    for script in ["echo a >a", "echo a >sly"] {
        world
            .github
            .open_pull("maintainer", From::SameRepository, script);
    }
    after_poll(&world, 1, "awaiting_approval");
    assert_eq!(
        world.wait(2, "needs_attention")["reason"],
        "mutation_violation"
    );
    assert_says!(world.cordon(&["browse", "2", "README.md"]), "more");

    world.cordon(&["discard", "1"]);
    world.cordon(&["discard", "2"]);
    world.until_clean();
}

#[test]
fn the_prompt_says_whether_git_may_write() {
    let script = "cat $CORDON_PROMPT; ok";
    for (world, sentence) in [
        (with_scratch(script), "in a throwaway repository"),
        (world(script), "Git commands that write do not"),
    ] {
        let world = world.started();
        world.wait(world.request("Fix"), "done");
        assert_says!(world.log(1), sentence);
    }
}

#[test]
fn a_read_only_workspace_has_none() {
    let mut world = with_scratch("git tag mine 2>/dev/null || echo refused; ok");
    world.repos += "tier = 0";
    world.start();

    world.wait(world.request("Fix"), "done");
    assert_eq!(world.log(1), "refused\n");
}

#[test]
fn the_doctor_finds_no_fault_with_it() {
    let world = with_scratch("");
    world.write_config();
    assert_says!(world.cordon(&["config", "show"]), "scratch");
    world.cordon(&["doctor"]);
}
