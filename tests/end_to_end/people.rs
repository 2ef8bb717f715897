//! Tests what other users of the host may do as operators and as viewers.

use std::os::unix::{fs::PermissionsExt, process::CommandExt};

use cordon_testkit::{Ran, assert_says};

use crate::{as_root, text, world};

#[test]
fn an_operator_decides_a_viewer_looks_and_others_stay_out() {
    if !as_root("what other users may do") {
        return;
    }
    let mut world = world("fix");
    world.top += "\noperators = ['nobody', '@54330']\nviewers = [54323]";
    world.program = world.shared_program();
    world.start();

    let plan =
        text(&world.wait(world.request("Fix"), "awaiting_approval")["plan"]["digest"]).to_owned();
    let by = |uid, gid, arguments: &[&str]| Ran::of(world.command(arguments).uid(uid).gid(gid));

    assert_says!(
        by(54322, 54322, &["jobs"]).stderr,
        "`operators` and `viewers`, may use it"
    );
    assert_says!(by(54323, 54323, &["diff", "1"]).stdout, "+fixed");
    assert_says!(
        by(54323, 54323, &["status", "--json"]).stdout,
        "\"read_only\": true"
    );

    for command in [
        &["approve", "1", "--plan", &plan][..],
        &["edit", "1", "--plan", &plan, "--title", "a"],
        &["retry", "1"],
        &["amend", "1", "--drop", "a"],
        &["rebase", "1"],
        &["propose", "1"],
        &["shell", "1"],
        &["discard", "1"],
        &["kill", "1"],
        &["allow", "1", "a.test:443"],
        &["pause"],
        &["resume"],
        &["poll"],
        &["stop-all"],
        &["answer", "1", "a", "--send"],
        &["submit", "acme/app", "a"],
    ] {
        assert_says!(
            by(54323, 54323, command).stderr,
            "a viewer can change nothing"
        );
    }

    assert_eq!(by(54324, 54330, &["pause"]).status, 0);
    assert_eq!(by(65534, 65534, &["discard", "1"]).status, 0);
    assert_says!(
        world.cordon(&["show", "1"]),
        "discarded by nobody (uid 65534)"
    );

    let state = world.path("state");
    let readable = format!(
        "find {} -mindepth 1 -maxdepth 1 ! -type s -perm /077",
        state.display()
    );
    assert_eq!(
        (
            world.repo.sh(&readable),
            state.metadata().unwrap().permissions().mode() & 0o777
        ),
        (String::new(), 0o711)
    );
}

#[test]
fn a_name_or_a_socket_that_cannot_work_is_refused() {
    let mut world = world("");
    world.top = "viewers = ['@no-such-group']".into();
    world.write_config();
    assert_says!(
        world.refused(&["config", "check"]),
        "viewers: has a name that this host does not know"
    );

    world.top = "viewers = ['nobody']".into();
    world.write_config();
    std::fs::set_permissions(world.path(""), std::fs::Permissions::from_mode(0o700)).unwrap();
    assert_says!(
        world.refused(&["daemon"]),
        "is closed to them",
        "/run/cordon/cordon.sock"
    );
}
