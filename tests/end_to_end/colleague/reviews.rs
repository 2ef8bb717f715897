//! Reviews that take no more of people's attention than they must.

use cordon_testkit::{
    World, assert_says,
    github::{From, PullRef, TOKEN},
};
use serde_json::{Value, json};

use super::{gives, writes};
use crate::{
    review::{REVIEWER, after_poll, states},
    text, world,
};

fn reviewing(settings: &str) -> World {
    let mut world = world(&format!("cat $CORDON_PROMPT\n{REVIEWER}"));
    world.repos += &format!("review = true\n{settings}");
    world.started()
}

/// Returns a script that makes a pull request's reviewer report `findings`.
fn finding(findings: Value) -> String {
    let result = json!({ "status": "success", "verdict": "pass", "findings": findings });
    format!(
        "cat >review.sh <<'END_OF_REVIEW'\n{}END_OF_REVIEW",
        gives(result)
    )
}

fn open<'a>(world: &'a World, author: &str, script: &str) -> PullRef<'a> {
    world.github.open_pull(author, From::SameRepository, script)
}

fn publish(world: &World, job: u64) {
    world.cordon(&["poll"]);
    world.approve(job);
    world.wait(job, "done");
}

#[test]
fn after_a_push_it_reads_what_is_new_and_says_what_is_fixed_and_what_remains() {
    let world = reviewing("");
    let titled = |title| json!({ "severity": "warning", "title": title, "path": "old" });
    let first = finding(json!([titled("Leaks"), titled("Too slow")]));
    let pull = open(&world, "admin", &format!("echo seen-before >old\n{first}"));
    let reviewed = pull.get().sha;
    publish(&world, 1);

    // The author rebases, which leaves the old head out of the history, and then adds a commit.
    world.repo.commit("echo from-the-base >base");
    let rebase = format!(
        "git checkout -q --detach; git cherry-pick {reviewed} >/dev/null; git rev-parse HEAD
         git checkout -q trunk"
    );
    pull.move_to(&world.repo.sh(&rebase));
    let second = finding(json!([titled("Too slow!"), titled("A typo")]));
    pull.push(&format!("echo brand-new >new\n{second}"));
    publish(&world, 2);

    let log = world.log(2);
    assert_says!(log, "What changed since the last review", "+brand-new");
    assert!(
        !log.contains("seen-before") && !log.contains("from-the-base"),
        "{log}"
    );
    assert_says!(
        pull.our_comments()[0],
        format!("Since the review of {reviewed:.10}"),
        "can see: 1. Still there: 1.",
        "- Fixed: Leaks",
        "Too slow! at `old` (remains)"
    );

    // Another review of the same commit is a whole one, and calls nothing fixed.
    pull.issue.comment("admin", "/cordon review");
    publish(&world, 3);
    assert_says!(world.log(3), "+seen-before");
    assert!(!pull.our_comments()[0].contains("Since the review"));
}

#[test]
fn a_suggested_change_is_posted_exactly_or_not_at_all() {
    let world = reviewing("");
    let suggests = |title: &str, start: Value, line: u32, code: &str| {
        json!({
            "severity": "warning", "title": title, "path": "lines",
            "start_line": start, "line": line, "replacement": code,
        })
    };
    let code = "    if a < b { @admin } // Closes #1\n\t```\n";
    let findings = finding(json!([
        suggests("Range", json!(19), 20, code),
        suggests("Invisible", json!(null), 20, "a\u{202e}b"),
        suggests("Outside", json!(1), 20, "all of it"),
    ]));
    world.repo.commit("seq 19 >lines");
    let pull = open(&world, "admin", &format!("echo 20 >>lines\n{findings}"));
    publish(&world, 1);

    let [range, invisible] = pull.get().reviews[0]["comments"]
        .as_array()
        .unwrap()
        .clone()
        .try_into()
        .unwrap();
    assert!(
        text(&range["body"]).ends_with(&format!("````suggestion\n{code}````")),
        "{range}"
    );
    assert_eq!(json!([range["start_line"], range["line"]]), json!([19, 20]));
    assert!(!text(&invisible["body"]).contains("suggest"), "{invisible}");
    assert_says!(
        pull.our_comments()[0],
        "lines 1 to 20:\n\n```\nall of it\n```"
    );

    let leak = finding(json!([suggests("Leak", json!(null), 20, TOKEN)]));
    pull.push(&leak);
    let job = after_poll(&world, 2, "needs_attention");
    assert_eq!(
        json!([job["reason"], job["findings"][0]["replacement"]]),
        json!(["secret_found", null])
    );
}

#[test]
fn the_operator_chooses_by_author_label_base_and_path_and_a_writer_can_still_ask() {
    let world = reviewing(
        "review_authors = ['!@Admin']\nreview_labels = ['ready', '!wip']\n\
         review_branches = ['tr*']\nreview_paths = ['src/', '!*.md']",
    );
    world.cordon(&["pause"]);
    world.repo.sh("git branch release");
    let ready = |author, file: &str| {
        let pull = open(&world, author, &format!("mkdir -p src; echo a >{file}"));
        pull.issue.label_as("admin", "Ready");
        pull
    };
    ready("admin", "src/a");
    open(&world, "maintainer", "mkdir src; echo a >src/a");
    ready("maintainer", "src/a").issue.label_as("admin", "wip");
    ready("maintainer", "src/a").change(|pull| pull.base = "release".into());
    let of_docs = ready("maintainer", "src/a.md");
    ready("maintainer", "other");
    assert_eq!(states(&world).len(), 0);

    let keys = ["authors", "labels", "labels", "branches", "paths", "paths"];
    for (number, key) in (1..).zip(keys) {
        let why = world.cordon(&["why", &format!("acme/app#{number}")]);
        assert_says!(why, format!("`review_{key}` leaves"));
    }
    let listings = world.github.seen("GET */files*").len();
    world.cordon(&["poll"]);
    assert_eq!(world.github.seen("GET */files*").len(), listings);

    of_docs.push("echo a >src/b");
    world
        .github
        .pull(1)
        .issue
        .comment("admin", "/cordon review");
    world.cordon(&["poll"]);
    let reviewed: Value = world
        .jobs()
        .iter()
        .map(|job| job["number"].clone())
        .collect();
    assert_eq!(reviewed, json!([1, 5]));
}

#[test]
fn a_list_that_chooses_nothing_clear_is_refused() {
    for (line, cause) in [
        ("review_authors = []", "empty list"),
        ("review_labels = ['!']", "nothing after it"),
        ("review_branches = ['[a']", "bad pattern"),
        ("review_paths = 'src'", "review_paths"),
    ] {
        let mut world = world("");
        world.repos += line;
        world.write_config();
        assert_says!(world.try_cordon(&["config", "check"]).stderr, cause);
    }
}

#[test]
fn a_commit_that_had_a_second_opinion_is_not_reviewed_again() {
    let opinion = gives(json!({
        "status": "success",
        "verdict": "pass",
        "findings": [{ "severity": "warning", "title": "A bit dull" }],
    }));
    let mut world = world(&format!(
        "[ $CORDON_KIND = review ] || {{ cat $CORDON_PROMPT; fix; exit; }}\n{opinion}"
    ));
    world.repos += "review = true\nsecond_opinion = true";
    world.start();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(writes(&job)[3..], ["set_status", "close_issue"]);
    world.cordon(&["edit", "1", "--message", "Other words"]);
    let commit = world.publish(1);
    assert_eq!(world.github.statuses(&commit)[0].0, "success");
    assert_eq!(states(&world), ["done"]);
    assert_says!(
        world.cordon(&["why", "acme/app#2"]),
        "second opinion in job 1"
    );

    world.github.pull(2).issue.comment("admin", "/cordon more");
    world.cordon(&["poll"]);
    world.publish(2);
    assert_says!(world.log(2), "A bit dull");
    assert_eq!(states(&world), ["done", "done"]);

    // No reviewer has seen what an operator adds.
    world.github.pull(2).issue.comment("admin", "/cordon more");
    after_poll(&world, 3, "awaiting_approval");
    world.cordon(&["shell", "3", "--amend", "--", "touch", "mine"]);
    let amended = world.publish(3);
    assert_eq!(world.github.statuses(&amended), []);
    assert_eq!(after_poll(&world, 4, "awaiting_approval")["kind"], "review");

    // An opinion on one more commit does not speak for that unreviewed one.
    world.github.pull(2).issue.comment("admin", "/cordon more");
    let job = after_poll(&world, 5, "awaiting_approval");
    assert_eq!(writes(&job), ["push", "comment"]);
}
