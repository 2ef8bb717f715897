//! Tests how a review is published: its comment, its inline comments and its status.

use cordon_testkit::{World, assert_says, github::Fault, until};
use serde_json::json;

use super::{after_poll, open, reviewer_does, reviewing};
use crate::text;

const WRITES: [&str; 3] = ["POST */comments", "POST */reviews", "POST */statuses/*"];

fn automatic(settings: &str) -> World {
    reviewing(&format!("auto_approve = ['review']\n{settings}")).started()
}

fn finds(findings: &[&str]) -> String {
    let each: Vec<_> = findings
        .iter()
        .map(|finding| format!("$(finding {finding})"))
        .collect();
    reviewer_does(&format!("judge pass \"{}\"", each.join(",")))
}

#[test]
fn one_comment_is_updated_in_place_on_any_page_and_made_again_if_deleted() {
    let world = automatic("");
    let pull = open(&world, &finds(&["blocking Broken"]));
    for _ in 0..120 {
        pull.issue.comment("passerby", "Any news?");
    }
    let first = pull.get().sha;
    after_poll(&world, 1, "done");
    assert_says!(
        pull.our_comments()[0],
        "## Cordon review: FAIL",
        first,
        "### Blocking findings",
        "Broken"
    );
    assert_eq!(
        world.github.statuses(&first),
        [(
            "failure".into(),
            "FAIL: 1 blocking, 0 to consider (job 1)".into()
        )]
    );

    let forged = pull.our_comments().remove(0);
    pull.issue
        .comment("stranger", &forged)
        .comment("cordon-bot", "The operator shares this login.");
    let second = pull.push("git rm -q review.sh; echo a >a");
    after_poll(&world, 2, "done");
    assert_eq!(pull.our_comments().len(), 2);
    assert_says!(pull.our_comments()[0], "PASS", second, "It is advice");
    assert_eq!(
        (
            &pull.issue.get().comments[121].body,
            &*world.github.statuses(&second)[0].0
        ),
        (&forged, "success")
    );

    pull.issue.change(|issue| {
        issue
            .comments
            .retain(|comment| comment.author != "cordon-bot")
    });
    pull.push("echo b >a");
    after_poll(&world, 3, "done");
    assert_eq!(pull.our_comments().len(), 1);

    // The comment is deleted after the daemon has listed it, and before the edit.
    world
        .github
        .inject("PATCH *", 1, Fault::status(404, "Not Found"));
    let fourth = pull.push("echo c >a");
    after_poll(&world, 4, "done");
    assert_says!(pull.our_comments()[1], fourth);
}

#[test]
fn per_revision_adds_a_comment_each_time() {
    let world = automatic("review_comment = 'per-revision'");
    let pull = open(&world, "echo a >a");
    let first = text(&after_poll(&world, 1, "done")["sha"]).to_owned();
    let second = pull.push("echo b >a");
    after_poll(&world, 2, "done");
    let comments = pull.our_comments();
    assert!(comments.len() == 2 && comments[0].contains(&first) && comments[1].contains(&second));
}

#[test]
fn inline_comments_go_only_on_lines_of_the_diff_and_only_once() {
    let world = automatic("");
    world.repo.commit("seq 100 >list");
    let findings = [
        "warning Changed list 50",
        "warning Context list 53",
        "warning Outside list 54",
        "warning Elsewhere README.md 1",
        "warning Absent no/file 1",
        "warning Nowhere list",
    ];
    let pull = open(
        &world,
        &format!("sed -i 50s/.*/x/ list\n{}", finds(&findings)),
    );
    after_poll(&world, 1, "done");

    assert_says!(
        pull.our_comments()[0],
        "Changed at `list:50`",
        "Context",
        "Outside",
        "Elsewhere",
        "Absent",
        "Nowhere"
    );

    let second = pull.push(&format!(
        "sed -i 1d list\n{}",
        finds(&["warning changed. list 49", "warning New list 49"])
    ));
    after_poll(&world, 2, "done");
    pull.push("echo a >a");
    after_poll(&world, 3, "done");
    let reviews = pull.get().reviews;
    let places = |index: usize| {
        reviews[index]["comments"]
            .as_array()
            .unwrap()
            .iter()
            .map(|each| each["line"].clone())
            .collect::<Vec<_>>()
    };

    assert_eq!(
        (reviews.len(), places(0), places(1)),
        (2, vec![json!(50), json!(53)], vec![json!(49)])
    );
    assert_eq!(
        (text(&reviews[1]["commit_id"]), text(&reviews[1]["event"])),
        (&*second, "COMMENT")
    );
    assert_says!(reviews[1]["comments"], "New");
}

#[test]
fn refused_inline_comments_lose_no_finding_and_are_tried_with_the_next_revision() {
    let world = automatic("");
    let pull = open(&world, &finds(&["blocking Broken review.sh 1"]));
    world.github.inject(
        WRITES[1],
        1,
        Fault::status(422, "Line could not be resolved"),
    );
    assert_says!(
        after_poll(&world, 1, "done")["published"],
        "no inline comments"
    );
    assert_says!(pull.our_comments()[0], "Broken");
    assert_eq!(world.github.statuses(&pull.get().sha).len(), 1);

    pull.push("echo a >a");
    after_poll(&world, 2, "done");
    assert_eq!(pull.get().reviews.len(), 1);
}

#[test]
fn a_long_review_is_cut_between_characters_and_keeps_blocking_findings_first() {
    let world = automatic("");
    let finding = |severity, number| {
        json!({
            "severity": severity,
            "title": format!("{severity} {number}."),
            "body": "漢".repeat(5000),
        })
    };
    let findings: Vec<_> = (0..40)
        .map(|number| finding("suggestion", number))
        .chain([finding("blocking", 0)])
        .collect();
    let many: Vec<_> = (0..3000)
        .map(|number| {
            json!({
                "severity": if number < 2999 { "warning" } else { "blocking" },
                "title": "é".repeat(20),
            })
        })
        .collect();

    for (id, findings) in [(1, findings), (2, many)] {
        let result = json!({
            "status": "success",
            "verdict": "pass",
            "summary": "@admin <img src=x> ".repeat(2000),
            "findings": findings,
        });
        std::fs::write(world.path("result"), result.to_string()).unwrap();
        let pull = open(
            &world,
            &format!(
                "cp {} result\n{}",
                world.path("result").display(),
                reviewer_does("cp result $CORDON_RESULT")
            ),
        );

        assert_eq!(
            after_poll(&world, id, "done")["findings"]
                .as_array()
                .unwrap()
                .len(),
            findings.len()
        );

        let comment = pull.our_comments().remove(0);
        assert!(comment.len() < 65_536 && !comment.contains("@admin") && !comment.contains("<img"));
        match id {
            1 => assert_says!(
                comment,
                "**1.** blocking 0.\n\n> 漢漢",
                "漢…",
                "**41.** suggestion 39.",
                "Some explanations did not fit"
            ),
            _ => assert_says!(
                comment,
                "### Blocking findings\n\n**1.** é",
                "more findings did not fit"
            ),
        }
    }
}

#[test]
fn a_crash_after_each_write_gives_one_of_each() {
    let mut world = reviewing("").started();
    let sha = open(&world, &finds(&["blocking Broken review.sh 1"]))
        .get()
        .sha;
    after_poll(&world, 1, "awaiting_approval");
    WRITES
        .iter()
        .for_each(|write| world.github.inject(write, 1, Fault::HangAfter));
    world.approve(1);
    for write in WRITES {
        until(|| !world.github.seen(write).is_empty());
        world.crash();
        world.start();
    }

    world.wait(1, "done");
    assert_eq!(
        (
            world.github.writes().len(),
            world.github.statuses(&sha).len()
        ),
        (3, 1)
    );
}

#[test]
fn only_a_person_lets_one_pull_request_replace_anothers_status() {
    let world = automatic("");
    let sha = open(&world, "printf 'a\\0' >script").get().sha;
    after_poll(&world, 1, "done");
    assert_says!(
        world.github.issue("acme/app", 1).get().comments[0].body,
        "Binary files, which the diff does not show: 1."
    );

    open(&world, "").move_to(&sha);
    assert_says!(
        after_poll(&world, 2, "awaiting_approval")["cautions"],
        "#1 has the same commit"
    );
}
