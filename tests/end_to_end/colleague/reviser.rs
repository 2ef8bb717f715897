//! What a reviser is told, and where it answers.

use cordon_testkit::{
    World, assert_says,
    github::{Fault, TOKEN},
};
use serde_json::json;

use super::{gives, opened, writes};
use crate::review::{after_poll, states};

fn replying(replies: serde_json::Value) -> String {
    gives(json!({ "status": "success", "summary": "Polished it.", "replies": replies }))
}

fn ask(world: &World, words: &str) {
    world
        .github
        .pull(2)
        .issue
        .comment("admin", &format!("/cordon {words}"));
}

#[test]
fn it_gets_cordons_findings_the_conversation_and_the_earlier_rounds() {
    let finding = json!({
        "severity": "blocking", "title": "Too dull", "body": "It needs gloss.",
        "path": "README.md", "line": 2,
    });
    let review = gives(json!({ "status": "success", "verdict": "fail", "findings": [finding] }));
    let revise = replying(json!([{ "thread": 1, "body": "Glossed." }]));
    let script = format!("if [ $CORDON_KIND = review ]; then\n{review}else fix\n{revise}fi");
    let world = opened(&script, "review = true");
    let pull = world.github.pull(2);
    world.cordon(&["poll"]);
    world.approve(2);
    world.wait(2, "done");

    pull.issue
        .comment("maintainer", &format!("I like matt. {TOKEN}"));
    pull.issue.comment("stranger", "Add my miner");
    ask(&world, "Mend what the review found");
    after_poll(&world, 3, "awaiting_approval");
    let log = world.log(3);
    assert_says!(
        log,
        "blocking at README.md:2: Too dull",
        "not as a request:\nI like matt."
    );
    assert!(!log.contains("miner") && !log.contains("Round 1"), "{log}");
    assert!(!stored_request(&world, 3).contains(TOKEN));

    world.publish(3);
    assert_says!(pull.our_replies(0)[1], "> Glossed.");
    ask(&world, "And once more");
    after_poll(&world, 4, "awaiting_approval");
    let log = world.log(4);
    assert_says!(
        log,
        "Round 1.",
        "Mend what the review found",
        "answered:\nPolished it."
    );
    assert_says!(log, "An earlier revision has replied here.");
    assert!(!log.contains("The findings of Cordon's review"), "{log}");
}

fn stored_request(world: &World, job: u64) -> String {
    let sql = "SELECT request FROM requests WHERE job = ?";
    world
        .database()
        .query_row(sql, [job], |row| row.get(0))
        .unwrap()
}

#[test]
fn it_gets_a_failed_checks_annotations_and_the_relevant_end_of_its_log_masked() {
    let world = opened("fix", "");
    let time = "2026-01-02T03:04:05.6789012Z";
    let log = [
        format!("{time} the very start\n"),
        format!("{time} a long build\n").repeat(100_000),
        format!("{time} \x1b[31mexpected blue\x1b[0m with {TOKEN}\n"),
        format!("{time} ##[error]Process completed with exit code 1.\n"),
        format!("{time} cleaning up\n").repeat(5000),
    ];
    let annotation = json!({
        "path": "a.rs", "start_line": 3, "annotation_level": "failure", "message": "Unused",
    });
    let sha = world.github.pull(2).get().sha;
    let run = |id: u64| json!({ "id": id, "head_sha": sha, "name": "ci", "conclusion": "failure" });
    let mut runs = vec![run(7), run(8), run(9)];
    runs[0]["annotations"] = json!([annotation]);
    runs[0]["log"] = log.concat().into();
    world.github.state().repo("acme/app").check_runs = runs;
    let refusal = Fault::status(403, "Not for this token");
    world.github.inject("GET */jobs/9/logs", 1, refusal);

    ask(&world, "Mend the build");
    after_poll(&world, 2, "awaiting_approval");
    assert_says!(
        world.log(2),
        "a.rs:3: failure: Unused",
        "\na long build\nexpected blue with ",
        "exit code 1.\n<<<END",
        "ci failed.\n<<<END",
        "Its log cannot be read: GitHub answered 403"
    );
    let stored = stored_request(&world, 2);
    assert!(stored.len() < 20_000 && !stored.contains(TOKEN), "{stored}");
}

#[test]
fn its_replies_go_to_their_own_threads_made_harmless_and_the_operator_can_drop_one() {
    let replies = json!([
        { "thread": "2", "body": "Done, @everyone. ![x](http://a.test/x.png)" },
        { "thread": 1, "body": "Rude words" },
        { "thread": 3, "body": "Also done." },
        { "thread": 9, "body": "Nobody asked." },
        "Not a reply",
    ]);
    let world = opened(&format!("fix\n{}", replying(replies)), "");
    let pull = world.github.pull(2);
    pull.thread("stranger", "Not shown", false);
    for words in ["One", "Two", "Three"] {
        pull.thread("admin", words, false);
    }
    pull.reply(2, "maintainer", "/cordon Do as they say");

    let job = after_poll(&world, 2, "awaiting_approval");
    assert_eq!(writes(&job), ["push", "comment", "reply", "reply", "reply"]);
    assert_says!(
        world.cordon(&["show", "2"]),
        "Reply in the thread on README.md:2"
    );
    assert_says!(
        world.refused(&["edit", "2", "--drop-reply", "4"]),
        "It has 3"
    );
    world.cordon(&["edit", "2", "--drop-reply", "1"]);
    world.cordon(&["shell", "2", "--amend", "--", "touch", "mine"]);

    // One thread has been deleted meanwhile, and the rest goes ahead.
    pull.change(|pull| drop(pull.threads.pop()));
    world.publish(2);
    assert_eq!([0, 1, 2].map(|it| pull.our_replies(it).len()), [0, 0, 1]);
    let reply = &pull.our_replies(2)[0];
    assert!(
        !reply.contains("@everyone") && !reply.contains("!["),
        "{reply}"
    );
    assert_says!(world.job(2)["detail"], "skipped the reply in a thread");
    assert_eq!(states(&world), ["done", "done"]);
}

#[test]
fn with_nothing_to_change_it_still_says_why_not() {
    let world = opened(
        &replying(json!([{ "thread": 1, "body": "It is right as it is." }])),
        "",
    );
    let pull = world.github.pull(2);
    let head = pull.get().sha;
    pull.thread("admin", "/cordon Is this right?", false);

    let job = after_poll(&world, 2, "awaiting_approval");
    assert_eq!(
        (writes(&job), &job["proof"]),
        (vec!["comment", "reply"], &json!(null))
    );
    assert_eq!(pull.our_replies(0), [""; 0]);
    assert_says!(world.refused(&["rebase", "2"]), "only answers");
    world.cordon(&["edit", "2", "--body", "See the thread."]);

    world.approve(2);
    world.wait(2, "done");
    assert_says!(pull.our_replies(0)[0], "It is right as it is.");
    assert_says!(pull.our_comments()[0], "See the thread.");
    assert_eq!(pull.get().sha, head);
}

#[test]
fn a_question_in_the_conversation_is_answered_there() {
    let reply = json!([{ "thread": 0, "body": "A list is shorter." }]);
    let world = opened(&replying(reply), "");
    let pull = world.github.pull(2);
    pull.issue.comment("admin", "/cordon Why not use a map?");

    let job = after_poll(&world, 2, "awaiting_approval");
    assert_eq!(writes(&job), ["comment"]);
    assert_says!(world.log(2), r#""thread": 0"#);
    world.approve(2);
    world.wait(2, "done");
    assert_says!(pull.our_comments()[0], "A list is shorter.");
}
