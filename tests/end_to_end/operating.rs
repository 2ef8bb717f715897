//! The commands that do what the console does.

use cordon_testkit::{assert_says, github::From};
use serde_json::json;

use crate::{review::REVIEWER, text, world};

#[test]
fn an_edit_makes_a_new_plan_with_the_same_files() {
    let world = world("fix").started();
    let before = world.wait(world.request("Fix"), "awaiting_approval");
    let old = text(&before["plan"]["digest"]);
    let patch = world.cordon(&["diff", "1"]);
    for (flag, value, why) in [
        ("--message", " ", "has 0 bytes"),
        ("--body", "<!-- cordon:a -->", "own markers"),
        ("--message", "Fix it", "the plan that it has already"),
    ] {
        assert_says!(
            world.refused(&["edit", "1", "--plan", old, flag, value]),
            why
        );
    }

    std::fs::remove_dir_all(world.path("state/mirrors/acme+app.git")).unwrap();
    world.cordon(&[
        "edit",
        "1",
        "--plan",
        old,
        "--message",
        "Mine\r\n\r\nFixes #7",
        "--title",
        "Title",
        "--body",
        "cc @ana",
    ]);

    assert_says!(
        world.refused(&["approve", "1", "--plan", old]),
        "not its current plan (edited by"
    );
    assert_says!(
        world.refused(&["edit", "1", "--plan", old, "--title", "Late"]),
        "not its current plan"
    );
    assert_eq!(world.cordon(&["diff", "1"]), patch);

    let commit = world.publish(1);
    let pull = world.github.pulls().remove(0);
    assert_eq!(
        [pull.sha, pull.head, pull.title, pull.body],
        [
            &commit,
            &format!("cordon/issue-1-{commit:.10}"),
            "Title",
            "cc @ana"
        ]
    );
    assert_eq!(
        world.repo.sh(&format!("git log -1 --format=%B {commit}")),
        "Mine\n\nFixes #7"
    );
    assert_eq!(
        world
            .repo
            .sh(&format!("git diff --full-index trunk {commit} | tail -n 3")),
        patch.lines().skip(4).collect::<Vec<_>>().join("\n")
    );
}

#[test]
fn modes_links_and_invisible_characters_are_called_out() {
    let world = world(concat!(
        r"chmod +x README.md; ln -s README.md link; printf 'a\342\200\213\n' >sly; ",
        r"printf 'é\r\n' >plain; ok",
    ))
    .started();

    let cautions = world.wait(world.request("Fix"), "awaiting_approval")["cautions"].to_string();
    assert_says!(
        cautions,
        "are added to: sly\"",
        "made or changed: link\"",
        "become executable: README.md\""
    );
}

#[test]
fn a_kept_workspace_can_be_browsed_without_following_a_link_and_the_job_exported() {
    let script = "echo said; echo tidied >>README.md; mkdir a; ln -s /etc a/out; \
                  ln -s /etc/passwd file; mkfifo pipe; seq 400000 >long; judge pass";
    let mut world = world(&format!("{REVIEWER} {script}"));
    world.repos += "review = true";
    world.start();

    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo proposed >b");
    world.cordon(&["poll"]);
    world.wait(1, "needs_attention");
    assert_says!(
        world.cordon(&["browse", "1"]),
        "a/\n",
        "file -> /etc/passwd",
        "pipe|"
    );
    assert_eq!(world.cordon(&["browse", "1", "README.md"]), "hello\ntidied");
    assert_eq!(
        world.cordon(&["browse", "1", "long"]).lines().count(),
        400_000
    );
    assert_eq!(
        ["file", "pipe"].map(|path| world.cordon(&["browse", "1", path]).trim().to_owned()),
        ["file -> /etc/passwd", "pipe|"]
    );

    for path in [
        "a/out/passwd",
        "../control/job.json",
        "a/../..",
        "/etc/passwd",
    ] {
        assert_says!(
            world.refused(&["browse", "1", path]),
            "cannot read that path"
        );
    }

    world.cordon(&["export", "1"]);
    let member = |name| {
        world.repo.sh(&format!(
            "tar -xOf {} cordon-job-1/{name}",
            world.path("cordon-job-1.tar").display()
        ))
    };
    for (name, content) in [
        ("job.json", "mutation_violation"),
        ("change.patch", "+proposed"),
        ("mutations.patch", "+tidied"),
        ("run-1/log", "said"),
    ] {
        assert_says!(member(name), content);
    }

    assert_says!(world.refused(&["export", "1"]), "Name a new file");
    world.cordon(&["discard", "1"]);
    assert_says!(world.refused(&["browse", "1"]), "not in quarantine");
}

#[test]
fn why_and_repos_explain_what_was_taken() {
    let world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    world
        .github
        .open_issue("acme/app", "stranger", "Theirs", "")
        .label("triager");
    world.github.open_issue("acme/app", "stranger", "Plain", "");
    world
        .github
        .open_pull("maintainer", From::SameRepository, "");
    world.cordon(&["poll"]);
    for (item, why) in [
        (
            "acme/app#1",
            "taken as job 1 (maintainer applied the label)",
        ),
        ("ACME/app#2", "was not taken: labelled by triager"),
        (
            "https://github.test/acme/app/issues/3",
            "does not have the label cordon:fix",
        ),
        ("acme/app#4", "`review` is off"),
        ("acme/app#5", "no such issue"),
    ] {
        assert_says!(world.cordon(&["why", item]), why);
    }

    assert_says!(
        world.refused(&["why", "acme/other#1"]),
        "no repository acme/other"
    );
    assert_says!(
        world.cordon(&["repos"]),
        "cordon:fix",
        "no network",
        "#2: labelled by triager"
    );
}

#[test]
fn jobs_are_filtered_searched_and_decided_together() {
    let world = world("").started();
    world.cordon(&["pause"]);
    ["One", "Two", "100% three"]
        .iter()
        .for_each(|title| _ = world.request(title));
    assert_says!(
        world.refused(&["discard", "1", "9", "3"]),
        "there is no job 9"
    );

    let ids = |arguments: &[&str]| {
        json!(
            world
                .json(arguments)
                .as_array()
                .unwrap()
                .iter()
                .map(|job| &job["id"])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(ids(&["jobs", "--state", "discarded,done"]), json!([3, 1]));
    assert_eq!(
        ["tWO", "app#1", "%"].map(|text| ids(&["jobs", "--search", text])),
        [json!([2]), json!([1]), json!([3])]
    );
    assert_eq!(ids(&["retry", "1", "3"]), json!([1, 3]));
    assert_eq!(ids(&["jobs", "--state", "queued"]), json!([3, 2, 1]));
}
