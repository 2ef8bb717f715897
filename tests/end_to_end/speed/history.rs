//! The history that is packed once and given to many shadows.

use std::{fs, os::unix::fs::MetadataExt};

use cordon_testkit::{IMAGE, assert_says, github::From};

use super::*;
use crate::{review::REVIEWER, world};

/// Returns the commit whose history the mirror has packed.
fn kept(world: &World) -> String {
    let directory = world.path("state/mirrors/acme+app.git/history");
    world.repo.sh(&format!("ls {}", directory.display()))
}

#[test]
fn a_shadow_has_its_whole_history_and_nothing_of_a_history_that_was_kept_before() {
    let mut world = world(&format!(
        "git fsck --no-dangling; git cat-file --batch-all-objects --batch-check | wc -l
        git rev-list --objects --all | wc -l
        [ $CORDON_KIND = fix ] && fix && exit\n{REVIEWER}"
    ));
    world.repos += "review = true";
    let first = world.repo.sh("git rev-parse trunk");
    let second = world.repo.commit("echo withdrawn >secret");
    world.start();
    let has_only_what_its_refs_reach = |job| {
        world.wait(job, "awaiting_approval");
        let log = world.log(job);
        let counts: Vec<_> = log.lines().take(2).map(str::parse::<u32>).collect();
        assert!(counts[0].is_ok() && counts[0] == counts[1], "{log}");
    };

    has_only_what_its_refs_reach(world.request("Fix"));
    assert_eq!(kept(&world), second);

    // A small step forward is packed by itself.
    world.repo.commit("echo a >a");
    has_only_what_its_refs_reach(world.request("Fix"));
    assert_eq!(kept(&world), second);

    world.repo.sh(&format!("git reset -q --hard {first}"));
    world
        .github
        .open_pull("admin", From::SameRepository, "echo b >b");
    world.cordon(&["poll"]);
    has_only_what_its_refs_reach(3);
    assert_eq!(kept(&world), second);

    // The base no longer has the kept commit.
    has_only_what_its_refs_reach(world.request("Fix"));
    assert_eq!(kept(&world), first);

    // After a large step, the next checkout packs the history anew.
    let heavy = world.repo.commit("head -c 2000000 /dev/urandom >heavy");
    has_only_what_its_refs_reach(world.request("Fix"));
    has_only_what_its_refs_reach(world.request("Fix"));
    assert_eq!(kept(&world), heavy);
}

#[test]
fn a_large_history_is_shared_only_with_a_shadow_that_cannot_be_written() {
    let vandal = "git cat-file -s HEAD~:heavy
        for pack in .git/objects/pack/*.pack; do
            chmod u+w $pack; echo spoiled >>$pack; ln $pack link
        done
        rm -f link; hold; fix";
    let container = format!("image = '{}'", *IMAGE);
    let cases = [
        (container.clone(), 2),
        (container + "\ngit = 'scratch'", 1),
        ("executor = 'host'\ntrust_host = true".into(), 1),
    ];
    for (sandbox, names) in cases {
        // Such a daemon shares its user with its workers, so no owner protects the pack.
        let mut world = world(vandal).as_ordinary_user();
        world.repo.sh("git config core.compression 0");
        world.repo.commit("head -c 34000000 /dev/urandom >heavy");
        world.repo.commit("rm heavy");
        world.sandbox = sandbox.clone();
        world.start();
        world.until_held(world.request("Fix"));
        assert_says!(world.log(1), "34000000");

        let history = world.path("state/mirrors/acme+app.git/history");
        let pack = world
            .repo
            .sh(&format!("ls {}/*/objects/pack/*.pack", history.display()));
        assert_eq!(fs::metadata(&pack).unwrap().nlink(), names, "{sandbox}");
        assert!(!fs::read(pack).unwrap().ends_with(b"spoiled\n"));
        world.cordon(&["kill", "1"]);
    }
}
