//! A reviewer must change nothing.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use cordon_testkit::{World, assert_says};
use serde_json::{Value, json};

use super::{after_poll, open, reviewer_does, reviewing};
use crate::text;

/// A script that makes every kind of entry, and files that git itself would call changed in a fresh
/// checkout.
const AWKWARD: &str = r#"
    printf 'a\r\nb\r\n' >legacy.txt; echo '$Id: stale $' >old.c; git add -A; git commit -qm Before
    printf '*.txt text\n*.bat eol=crlf\n*.c ident\n* -diff\n' >.gitattributes; echo a >run.bat; echo '$Id$' >new.c
    git update-index --assume-unchanged legacy.txt old.c
    mkdir -p module folder/deep; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module
    for name in restamped deleted piped linked plain folder/deep/file 'odd name' grown; do echo 1234 >"$name"; done
    echo a >tool; chmod +x tool; ln -s README.md link; ln -s nowhere dangling"#;

const KEEP_AS_STORED: &str = "git update-index --assume-unchanged legacy.txt old.c";

fn awkward() -> World {
    let world = reviewing("auto_approve = ['review']").as_ordinary_user();
    world.repo.commit(AWKWARD);
    world.started()
}

fn changes(job: &Value) -> Vec<String> {
    let files = job["mutations"]["files"].as_array().unwrap();
    files
        .iter()
        .map(|file| format!("{} {}", text(&file["how"]), text(&file["path"])))
        .collect()
}

#[test]
fn an_untouched_repository_and_build_output_raise_no_alarm() {
    let world = awkward();
    let work = "set -e; ./tool 2>/dev/null || true; git status >/dev/null
        for file in legacy.txt old.c new.c run.bat plain; do cp -p $file copy; mv copy $file; \
            touch $file; done
        cp README.md copy; echo a >README.md; cat copy >README.md; ln -sf README.md link; \
            chmod 600 plain
        mkdir -p target/a folder/new; echo a >target/a/out; echo a >module/fetched; \
            mkfifo folder/pipe; chmod 000 folder grown";
    open(
        &world,
        &format!("{KEEP_AS_STORED}\n{}", reviewer_does(work)),
    );
    assert_eq!(after_poll(&world, 1, "done")["mutations"], json!(null));
}

#[test]
fn every_kind_of_change_is_found_by_content_and_nothing_is_posted() {
    let world = awkward();
    let work = "set -e
        cp -p restamped copy; echo 4321 >restamped; touch -r copy restamped
        printf 'a\\nb\\n' >legacy.txt; sed -i 's/Id: ./Id: x/' new.c; echo more >>'odd name'; \
            truncate -s 500G grown
        chmod +x plain; chmod -x tool; rm deleted piped linked; mkfifo piped; cp copy elsewhere; \
            ln -s elsewhere linked
        ln -sf tool link; mv folder moved; ln -s moved folder; rmdir module";
    open(
        &world,
        &format!("{KEEP_AS_STORED}\n{}", reviewer_does(work)),
    );
    let job = after_poll(&world, 1, "needs_attention");

    assert_eq!(
        (text(&job["reason"]), text(&job["verdict"])),
        ("mutation_violation", "pass")
    );

    let expected = "deleted deleted, deleted folder/deep/file, content grown, \
                    content legacy.txt, content link, type linked, deleted module, \
                    content new.c, content odd name, type piped, \
                    mode plain, content restamped, mode tool";
    assert_eq!(changes(&job).join(", "), expected);
    assert_says!(
        world.cordon(&["diff", "1"]),
        "-1234\n+4321",
        "-a\r\n",
        "new mode 100755",
        "this is not all"
    );
    assert_says!(world.cordon(&["diff", "1", "--reviewed"]), "b/review.sh");
    assert_says!(
        world.cordon(&["show", "1"]),
        "! content: restamped",
        "expected a883dafc480d"
    );
    assert!(Path::new(text(&job["quarantine"])).join("moved").exists());
    assert_eq!(world.github.writes(), [""; 0]);

    world.cordon(&["discard", "1"]);
    world.until_clean();
}

#[test]
fn a_control_file_that_differs_is_a_violation() {
    let world = reviewing("auto_approve = ['review']").started();
    open(
        &world,
        &reviewer_does(
            "for file in /cordon/*; do (echo >>$file) 2>/dev/null && echo wrote; done; hold",
        ),
    );
    world.cordon(&["poll"]);
    world.until_held(1);
    assert_eq!(world.log(1), "holding\n");

    // The read-only mount stops the worker, so the test changes the file itself, as if the mount
    // had failed.
    let control = world.path("state/work/1-1/control");
    fs::set_permissions(
        control.join("change.diff"),
        fs::Permissions::from_mode(0o644),
    )
    .unwrap();
    fs::write(control.join("change.diff"), "").unwrap();
    fs::remove_file(control.join("job.json")).unwrap();
    world.release(1, 1);
    assert_eq!(
        changes(&world.wait(1, "needs_attention")),
        ["control_file change.diff", "control_file job.json"]
    );
}

#[test]
fn a_run_that_mutates_and_then_fails_is_quarantined_not_retried() {
    let world = reviewing("").started();
    open(
        &world,
        &reviewer_does("grep -q '^Only look' $CORDON_PROMPT || { echo >>README.md; exit 1; }"),
    );
    let job = after_poll(&world, 1, "needs_attention");
    assert_eq!(
        json!([job["reason"], job["verdict"], job["plan"], job["run"]]),
        json!(["mutation_violation", null, null, 1])
    );

    world.cordon(&["retry", "1", "--note", "Only look"]);
    assert_eq!(world.wait(1, "awaiting_approval")["mutations"], json!(null));
    world.until_clean();
}

#[test]
fn an_override_is_recorded_and_stated_in_the_comment() {
    let world = reviewing("").started();
    let pull = open(
        &world,
        &reviewer_does("echo >>README.md; judge pass \"$(finding warning '{override_reason}')\""),
    );
    let job = after_poll(&world, 1, "needs_attention");
    let digest = text(&job["plan"]["digest"]);
    assert_says!(
        world.refused(&["approve", "1", "--plan", digest]),
        "--override"
    );

    world.cordon(&[
        "approve",
        "1",
        "--plan",
        digest,
        "--override",
        "Only a blank line, says @admin",
        "--wait",
    ]);
    assert_says!(
        pull.our_comments()[0],
        "gave this reason: Only a blank line, says ＠admin",
        "**1.** {override_reason}"
    );
    assert_says!(world.github.statuses(&pull.get().sha)[0].1, "override");
    assert_says!(
        world.job(1)["timeline"],
        "\"override_reason\":\"Only a blank line, says @admin\""
    );
    world.until_clean();
}

#[test]
fn neither_a_lost_sandbox_nor_closing_and_reopening_clears_a_violation() {
    let world = reviewing("auto_approve = ['review']").started();
    let pull = open(&world, &reviewer_does("echo >>README.md; hold"));
    world.cordon(&["poll"]);
    world.until_held(1);
    cordon_testkit::docker(&["kill", &world.containers()[0]]);
    world.wait(1, "needs_attention");
    for closed in [true, false] {
        pull.issue.change(|issue| issue.closed = closed);
        assert_eq!(
            after_poll(&world, 1, "needs_attention")["reason"],
            "mutation_violation"
        );
    }
}
