//! What a reviewer is given, and what its verdict becomes.

use cordon_testkit::assert_says;
use serde_json::json;

use super::{REVIEWER, after_poll, open, reviewer_does, reviewing};
use crate::{local::with_local, text};

#[test]
fn the_diff_comes_from_the_merge_base_whatever_the_base_does() {
    let world = reviewing("").started();
    let odd = "release/ü+#1@x";
    let look = "git rev-parse HEAD; git symbolic-ref -q HEAD; grep '^diff' $CORDON_DIFF; \
                grep merge_base $CORDON_JOB; hold";
    let pull = open(&world, &reviewer_does(look));
    let merged = world.repo.commit("echo theirs >merged");
    let head = pull.push("git merge -q --no-edit trunk; echo ours >ours");
    world
        .repo
        .commit(&format!("echo theirs >later; git branch '{odd}'"));
    pull.change(|pull| pull.base = odd.into());
    world.cordon(&["poll"]);
    world.until_held(1);
    let expected = format!(
        "{head}\ndiff --git a/ours b/ours\n\
         diff --git a/review.sh b/review.sh\n  \"merge_base\": \"{merged}\"\nholding\n"
    );
    assert_eq!(world.log(1), expected);

    // While the review runs, the base is force-pushed and the daemon fetches it.
    world.repo.sh(&format!(
        "git update-ref 'refs/heads/{odd}' $(git commit-tree -m Unrelated HEAD^{{tree}})"
    ));
    open(&world, "echo a >a").change(|pull| pull.base = odd.into());
    assert_says!(
        after_poll(&world, 2, "needs_attention")["detail"],
        "no history in common"
    );

    world.release(1, 1);
    assert_eq!(world.wait(1, "awaiting_approval")["merge_base"], merged);
    assert_eq!(
        world.cordon(&["diff", "1"]).matches("diff --git").count(),
        2
    );

    world.approve(1);
    world.wait(1, "done");
    assert_says!(pull.our_comments()[0], "release/ü+#1");
}

#[test]
fn a_long_diff_is_whole_in_its_file_and_the_prompt_says_that_it_is_cut() {
    let world = reviewing("").started();
    let look = "tail -n 1 $CORDON_DIFF; grep -c '^+200000' $CORDON_PROMPT; \
                sed '/^<<<BEGIN/,$d' $CORDON_PROMPT | grep 'cut short'";
    open(
        &world,
        &format!("seq 200000 >zebra\n{}", reviewer_does(look)),
    );
    after_poll(&world, 1, "awaiting_approval");
    assert_says!(
        world.log(1),
        "+200000\n0\nThe section \"The diff\" below is cut short"
    );
}

#[test]
fn a_blocking_finding_means_fail_and_findings_stand_beside_their_code() {
    let world = reviewing("").started();
    let findings = "judge PASS \"$(finding Suggestion Minor),$(finding BLOCKING Serious \
                    /workspace/list '\"7\"')\"";
    open(
        &world,
        &format!("seq 101 110 >list\n{}", reviewer_does(findings)),
    );
    let job = after_poll(&world, 1, "awaiting_approval");
    assert_eq!(job["verdict"], "fail");
    assert_eq!(
        job["findings"][0],
        json!({
            "severity": "blocking",
            "title": "Serious",
            "body": "Because.",
            "path": "list",
            "line": 7,
            "remains": false,
            "replacement": null,
            "start_line": null,
        })
    );
    assert_says!(
        world.cordon(&["show", "1"]),
        "1. BLOCKING: Serious\n  list:7\n       5  105\n       6  106\n  >    7  107\n"
    );
    assert_says!(world.cordon(&["jobs"]), "FAIL");
}

#[test]
fn a_run_that_failed_has_no_verdict() {
    let mut world = reviewing("auto_approve = ['review']");
    world.worker += "\nattempts = 1";
    world.start();

    for (id, script) in (1..).zip([
        "exit 1",
        "ok",
        "judge maybe",
        "sed -i s/success/failure/ $CORDON_RESULT",
    ]) {
        open(&world, &reviewer_does(script));
        assert_eq!(
            after_poll(&world, id, "failed")["verdict"],
            json!(null),
            "{script}"
        );
    }
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn a_local_range_is_reviewed_for_the_operator_alone() {
    let (world, repo) = with_local(REVIEWER);
    let head = repo.commit(&format!(
        "git checkout -q -b topic\n{}",
        reviewer_does("judge fail \"$(finding warning Odd review.sh 1)\"")
    ));
    repo.commit("git checkout -q trunk; echo later >later");
    repo.sh("git checkout -q --detach topic");
    let refs = repo.sh("git for-each-ref");
    let world = world.started();

    for (id, range) in (1..).zip(["trunk..topic", "trunk...", "HEAD~1..HEAD"]) {
        world.cordon(&["submit", "mine", "--review", range]);
        let job = world.wait(id, "done");
        assert_eq!(
            json!([job["outcome"], job["verdict"], job["sha"], job["title"]]),
            json!(["delivered", "fail", head, range])
        );
        assert_eq!(job["files"].as_array().unwrap().len(), 1);
    }

    world.cordon(&["submit", "mine", "--review", "topic..topic"]);
    let job = world.wait(4, "done");
    assert_eq!(
        (text(&job["outcome"]), &job["verdict"]),
        ("no_change", &json!(null))
    );
    assert_says!(
        world.refused(&["submit", "mine", "--review", "topic"]),
        "is not a range"
    );
    assert_says!(
        world.refused(&["submit", "mine", "--review", "trunk..--help"]),
        "has no commit \"--help\""
    );
    assert_eq!(repo.sh("git for-each-ref"), refs);
}

#[test]
fn a_daemon_with_a_host_repository_reviews_nothing() {
    let (mut world, repo) = with_local("echo ran");
    repo.commit("echo a >a");
    world.start();

    world.cordon(&["pause"]);
    world.cordon(&["submit", "mine", "--review", "HEAD~1..HEAD"]);
    world.sandbox = "executor = 'host'\ntrust_host = true".into();
    world.restart();
    assert_says!(
        world.refused(&["submit", "mine", "--review", "HEAD~1..HEAD"]),
        "host executor"
    );

    world.cordon(&["resume"]);
    world.wait(1, "withdrawn");
    assert_eq!(world.log(1), "");

    world.repos += "review = true";
    world.write_config();
    assert_says!(
        world.refused(&["config", "check"]),
        "repo.review: reviews are refused"
    );
}
