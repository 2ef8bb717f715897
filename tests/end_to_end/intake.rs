//! Which issues become jobs, with what text, and for how long.

use cordon_testkit::{World, assert_says, github::Fault, until};
use serde_json::json;

use crate::{text, world};

/// Starts a world whose queue is paused, so that its jobs stay queued.
pub fn paused() -> World {
    let world = world("fix").started();
    world.cordon(&["pause"]);
    world
}

/// Polls, and returns the number of each job's issue, oldest job first.
pub fn numbers_taken(world: &World) -> Vec<u64> {
    world.cordon(&["poll"]);
    world
        .jobs()
        .iter()
        .map(|job| job["number"].as_u64().unwrap())
        .collect()
}

#[test]
fn only_a_writers_label_counts() {
    let world = paused();
    for labeller in [
        "stranger",
        "triager",
        "",
        "ghost",
        "helper[bot]",
        "maintainer",
        "admin",
    ] {
        world
            .github
            .open_issue("acme/app", "maintainer", "Fix", "Please.")
            .label(labeller);
    }

    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .label("maintainer")
        .unlabel("triager")
        .label("triager");
    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .label("triager")
        .label_as("maintainer", "bug");
    assert_eq!(numbers_taken(&world), [6, 7]);
    assert_says!(
        world.cordon(&["status"]),
        "#2 not taken: labelled by triager, who cannot write",
        "#5 not taken"
    );

    world
        .github
        .issue("acme/app", 2)
        .unlabel("maintainer")
        .label("maintainer");
    assert_eq!(numbers_taken(&world), [6, 7, 2]);
}

#[test]
fn a_strangers_edit_after_the_label_is_refused() {
    let world = paused();
    let open = || {
        world
            .github
            .open_issue("acme/app", "stranger", "Fix", "Harmless.")
    };
    open().label("maintainer").edit("stranger", "Not harmless.");
    open()
        .label("maintainer")
        .rename("stranger", "Not harmless");
    open()
        .label("maintainer")
        .edit("stranger", "Not harmless.")
        .edit("maintainer", "Not harmless!");
    open()
        .edit("stranger", "Clearer.")
        .rename("stranger", "Clearer")
        .label("maintainer");
    open()
        .label("maintainer")
        .edit("maintainer", "Clearer.")
        .rename("admin", "Clearer");

    assert_eq!(numbers_taken(&world), [4, 5]);
    assert_says!(
        world.cordon(&["status"]),
        "#1 not taken: edited after it was labelled, by stranger"
    );
}

#[test]
fn edits_that_the_forge_cannot_list_are_unknown() {
    let world = paused();
    world.github.inject(
        "POST /graphql",
        1,
        Fault::Answer(
            200,
            vec![],
            json!({ "errors": [{ "type": "RATE_LIMITED" }] }),
        ),
    );
    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .label("maintainer");

    assert_eq!(
        numbers_taken(&world),
        [0; 0],
        "a passing failure decides nothing"
    );

    world
        .github
        .inject("POST /graphql", usize::MAX, Fault::status(404, "Not Found"));
    world
        .github
        .open_issue("acme/app", "stranger", "Fix", "")
        .label("maintainer");
    assert_eq!(numbers_taken(&world), [1]);
    assert_says!(
        world.job(1)["cautions"],
        "could not say who edited the issue"
    );
}

#[test]
fn the_job_keeps_what_the_labeller_saw() {
    let mut world = world("cat $CORDON_PROMPT; git rev-parse HEAD; fix");
    world.start();
    world.cordon(&["pause"]);
    let base = world
        .repo
        .commit("git checkout -q -b 'release/2'; echo two >two");
    let issue = world.github.open_issue(
        "acme/app",
        "stranger",
        "Fix\u{e0041}",
        "Visible<!-- UNSEEN 1 --> text.",
    );
    issue
        .comment("passerby", "Early<!-- UNSEEN 2 --> comment.")
        .comment("sly", "Fine so far.")
        .label("maintainer");
    issue
        .comment("latecomer", "UNSEEN 3")
        .edit_comment(1, "UNSEEN 4")
        .comment("admin", "A writer's comment.");
    world.cordon(&["poll"]);
    issue
        .edit("stranger", "UNSEEN 5")
        .comment("admin", "UNSEEN 6");
    world.repo.commit("echo later >later");
    world.cordon(&["poll"]);
    world.cordon(&["resume"]);

    let job = world.wait(1, "awaiting_approval");
    assert_says!(
        world.log(1),
        "Visible text.",
        "Early comment.",
        "A writer's comment.",
        base
    );
    assert_eq!(job["title"], "Fix");
    assert!(!world.log(1).contains("UNSEEN") && !job.to_string().contains("UNSEEN"));
    assert_eq!(
        (&job["strangers"], text(&job["branch"])),
        (&json!(["passerby", "stranger"]), "release/2")
    );
    assert_says!(
        job["cautions"],
        "without write access, by passerby, stranger"
    );
}

#[test]
fn one_labelling_makes_one_job_and_labelling_again_makes_another() {
    let mut world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    world.restart();
    assert_eq!(numbers_taken(&world), [1]);

    // The label is removed and added again between two polls.
    world
        .github
        .issue("acme/app", 1)
        .unlabel("maintainer")
        .label("maintainer");
    assert_eq!(numbers_taken(&world), [1, 1]);
    assert_eq!(world.job(1)["state"], "superseded");

    world.wait(2, "awaiting_approval");
    world.cordon(&["discard", "2"]);
    assert_eq!(numbers_taken(&world), [1, 1]);
}

#[test]
fn a_request_that_no_longer_stands_is_withdrawn() {
    let mut world = world("[ \"$title\" != Slow ] || hold; fix");
    world.top += "\nworkers = 1";
    world.start();

    world.wait(world.request("Quick"), "awaiting_approval");
    world.until_held(world.request("Slow"));
    for title in ["Deleted", "Transferred", "Missed"] {
        world.request(title);
    }
    world.cordon(&["pause"]);
    let issue = |number| world.github.issue("acme/app", number);
    issue(1).change(|issue| issue.closed = true);
    issue(2).unlabel("triager");
    issue(3).change(|issue| issue.gone = Some(410));
    issue(4).change(|issue| issue.gone = Some(301));
    issue(5).change(|issue| issue.unlisted = true);
    world.cordon(&["poll"]);

    let states: Vec<_> = world
        .jobs()
        .iter()
        .map(|job| job["state"].clone())
        .collect();
    assert_eq!(
        states,
        ["withdrawn", "withdrawn", "withdrawn", "withdrawn", "queued"]
    );
    assert_eq!(world.job(2)["detail"], "the label was removed");

    world.until_clean();
    assert!(
        world.github.seen("GET /repositories/1/*").is_empty(),
        "an issue is not followed to its new home"
    );

    // A retry costs no run while the issue is closed, and works once it is open again.
    world.cordon(&["resume"]);
    world.cordon(&["retry", "1"]);
    assert_eq!(world.wait(1, "withdrawn")["summary"], json!(null));

    issue(1).change(|issue| issue.closed = false);
    assert_says!(world.cordon(&["poll"]), "job 1 was withdrawn. Retry it");
    world.cordon(&["retry", "1"]);
    world.wait(1, "awaiting_approval");
}

#[test]
fn an_issue_waits_until_its_labelling_shows() {
    let world = paused();
    let issue = world.github.open_issue("acme/app", "maintainer", "Fix", "");
    issue
        .label("maintainer")
        .unlabel("maintainer")
        .change(|issue| issue.labels.push("cordon:fix".into()));
    assert_eq!(numbers_taken(&world), [0; 0]);

    issue.event("labeled", "admin", json!({ "name": "cordon:fix" }));
    assert_eq!(numbers_taken(&world), [1]);
}

#[test]
fn the_daemon_polls_by_itself_for_the_configured_label() {
    let mut world = world("fix");
    world.top = "poll_interval = '100ms'".into();
    world.repos += "fix_label = 'Agent: go/now 🤖'";
    world.start();

    world
        .github
        .open_issue("acme/app", "maintainer", "Not this", "")
        .label("maintainer");
    world
        .github
        .open_issue("acme/app", "maintainer", "This", "")
        .label_as("maintainer", "agent: GO/now 🤖");
    until(|| !world.jobs().is_empty());
    assert_eq!(numbers_taken(&world), [2]);
}

#[test]
fn a_repository_in_trouble_says_so_and_stops_no_other() {
    let mut world = world("fix");
    let empty = world.github.add_repo("acme/empty");
    world.github.add_repo("acme/archived").commit("");
    world.github.state().repo("acme/archived").archived = true;
    world.github.add_repo("acme/corrupt").commit("echo a >a");
    world
        .github
        .state()
        .repo("acme/corrupt")
        .git
        .sh("rm -f .git/objects/78/*");
    world.github.add_repo("acme/flaky").commit("");
    world.github.inject(
        "GET /repos/acme/flaky*",
        usize::MAX,
        Fault::status(500, "Server Error"),
    );

    for name in ["empty", "archived", "corrupt", "flaky"] {
        world
            .github
            .open_issue(&format!("acme/{name}"), "maintainer", "Fix", "")
            .label("maintainer");
        world.repos += &format!("[[repo]]\nname = 'acme/{name}'\n");
    }

    world.repos += "[[repo]]\nname = 'acme/missing'";
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");

    assert_eq!(world.jobs().len(), 1);
    let repos = &world.json(&["status"])["repos"];
    assert_eq!(repos[0]["troubles"], json!([]));

    for (index, cause) in [
        "is empty",
        "is archived",
        "git fetch failed",
        "500",
        "no such repository",
    ]
    .into_iter()
    .enumerate()
    {
        assert_says!(repos[index + 1]["troubles"], cause);
    }

    empty.commit("echo hello >README.md");
    assert_eq!(numbers_taken(&world), [1, 1]);
}

#[test]
fn a_queued_job_does_not_run_once_its_repository_is_archived() {
    let world = paused();
    world.request("Fix");
    world.github.state().repo("acme/app").archived = true;
    world.cordon(&["poll"]);
    world.cordon(&["resume"]);
    world.cordon(&["poll"]);
    assert_says!(world.job(1)["wait"], "archived");
    assert_eq!(world.job(1)["run"], 0);
}
