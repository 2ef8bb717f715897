//! Backups, migrations, and the state that earlier releases have left.

use std::{fs, path::Path, process::Command};

use cordon_testkit::{
    World, assert_says,
    github::{Fault, From},
    run, until,
};

use crate::{
    review::{REVIEWER, after_poll, states},
    world,
};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

#[test]
fn a_backup_of_a_running_daemon_is_restored_and_repeats_no_write_that_came_after_it() {
    let mut world =
        world("echo working; [ $title = Hold ] && grep -q '\"run\": 1' $CORDON_JOB && hold; fix");
    world.repos += "close_issue = 'on-merge'";
    world.start();

    world.wait(world.request("Fix"), "awaiting_approval");
    world.until_held(world.request("Hold"));
    world.cordon(&["backup", "backup.tar"]);
    assert_says!(world.refused(&["backup", "backup.tar"]), "exists");

    world.publish(1);
    assert_says!(world.refused(&["restore", "backup.tar"]), "another daemon");
    world.crash();
    assert_says!(
        world.refused(&["restore", "backup.tar"]),
        "nothing is overwritten"
    );
    fs::rename(world.path("state"), world.path("lost")).unwrap();

    let whole = fs::read(world.path("backup.tar")).unwrap();
    for length in [1000, whole.len() - 1024] {
        fs::write(world.path("cut.tar"), &whole[..length]).unwrap();
        assert_says!(world.refused(&["restore", "cut.tar"]), "not a whole backup");
    }
    assert_says!(world.cordon(&["restore", "backup.tar"]), "paused");

    world.start();
    until(|| states(&world) == ["awaiting_approval", "queued"]);
    assert_eq!(world.log(1), "working\n");

    let before = world.github.writes();
    world.publish(1);
    assert_eq!(world.github.writes(), before);

    world.cordon(&["resume"]);
    world.publish(2);
    world.cordon(&["audit", "verify"]);
    world.until_clean();
}

#[test]
fn an_older_database_is_copied_before_it_is_migrated_and_a_newer_one_is_left_alone() {
    let mut world = world("fix").started();
    world.publish(world.request("Fix"));
    world.stop();
    world
        .database()
        .execute_batch(crate::report::BACK_TO_VERSION_6)
        .unwrap();
    world
        .database()
        .execute_batch(
            "DROP TABLE own_pulls; DROP TABLE commands; DROP TABLE notices; \
             PRAGMA user_version = 4",
        )
        .unwrap();
    world.start();

    let copy = rusqlite::Connection::open(world.path("state/db/version-4.db")).unwrap();
    assert_eq!(
        copy.query_row(
            "SELECT count(*), user_version FROM jobs, pragma_user_version",
            [],
            |row| row.try_into()
        ),
        Ok((1, 4))
    );

    world
        .github
        .pull(2)
        .issue
        .comment("maintainer", "/cordon again");
    assert_eq!(after_poll(&world, 2, "awaiting_approval")["kind"], "revise");
    world.stop();

    world
        .database()
        .execute_batch("PRAGMA user_version = 1000; PRAGMA journal_mode = DELETE")
        .unwrap();
    let before = fs::read(world.path("state/db/cordon.db")).unwrap();
    assert_says!(world.refused(&["daemon"]), "a newer Cordon wrote it");
    assert!(fs::read(world.path("state/db/cordon.db")).unwrap() == before);
}

/// Returns a world with the forge that each fixture was made against. The forge is the same each
/// time, down to the ids of its commits.
fn scene() -> World {
    let mut world = world(&format!(
        "echo working; case $title in Fail) exit 1 ;; Path) echo a >CODEOWNERS ;; esac; \
         [ $CORDON_KIND = fix ] && fix && exit\n{REVIEWER}"
    ));
    let dated = "export GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000'";
    world.repo.sh(&format!(
        "{dated}; git commit -q --amend --reset-author -m First"
    ));
    for title in ["Published", "Waits", "Path", "Fail"] {
        world
            .github
            .open_issue("acme/app", "maintainer", title, "Please.")
            .label("maintainer");
    }

    world
        .github
        .open_issue("acme/app", "maintainer", "Analysis", "")
        .label_as("maintainer", "cordon:investigate");
    let pull = world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    pull.move_to(&world.repo.sh(&format!(
        "{dated}; git commit-tree -p trunk -m Change {}^{{tree}}",
        pull.get().sha
    )));
    world.repos += "review = true\n";
    world
}

#[test]
fn the_state_of_each_release_opens_whole() {
    let fixtures: Vec<_> = fs::read_dir(FIXTURES)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!fixtures.is_empty());

    for fixture in fixtures {
        let mut world = scene();
        run(Command::new("tar")
            .arg("-xzf")
            .arg(&fixture)
            .arg("-C")
            .arg(world.path("")));

        // The installation gets a new id, because containers are labelled with that id and another
        // run of this test may share the engine.
        world
            .database()
            .execute("UPDATE installation SET id = lower(hex(randomblob(8)))", [])
            .unwrap();
        world.top += "\nretention = '36500d'";
        world.start();

        let waits = "awaiting_approval";
        world.wait(5, "done");
        assert_eq!(
            states(&world),
            ["done", waits, "needs_attention", "queued", "done", waits]
        );

        world.cordon(&["audit", "verify"]);
        assert_eq!(world.log(1), "working\n");
        assert_says!(world.cordon(&["diff", "2"]), "+fixed");
        assert_says!(world.cordon(&["browse", "3"]), "CODEOWNERS");

        world.approve(6);
        world.wait(6, "done");
        let commit = world.publish(2);
        assert_eq!(
            world.repo.sh(&format!("git show {commit}:README.md")),
            "hello\nfixed"
        );

        world.cordon(&["resume"]);
        world.wait(4, "failed");
    }
}

#[test]
#[ignore = "writes this release's fixture: make fixture"]
fn write_this_releases_fixture() {
    let mut world = scene().started();
    for (id, state) in [
        (2, "awaiting_approval"),
        (3, "needs_attention"),
        (4, "failed"),
        (5, "awaiting_approval"),
        (6, "awaiting_approval"),
    ] {
        world.wait(id, state);
    }

    world.publish(1);
    until(|| world.containers().is_empty());
    world.cordon(&["pause"]);
    world.cordon(&["retry", "4"]);
    world.github.inject("GET /repos/acme/app", 1, Fault::Hang);
    world.approve(5);
    world.stop();
    let fixture = Path::new(FIXTURES).join(format!("state-{}.tar.gz", env!("CARGO_PKG_VERSION")));
    assert!(!fixture.exists(), "a release's fixture is never changed");

    run(Command::new("tar")
        .args([
            "--owner=0",
            "--group=0",
            "--numeric-owner",
            "--exclude=helper-*",
            "-czf",
        ])
        .arg(fixture)
        .arg("-C")
        .arg(world.path(""))
        .arg("state"));
}
