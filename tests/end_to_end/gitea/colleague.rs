//! Working with people who never see the console.

use cordon_testkit::{Gitea, World, assert_says, be_patient, until, until_it_says};
use serde_json::{Value, json};

use super::{ask, job_appears, on_gitea};
use crate::{
    colleague::story::{COLLEAGUE, UNATTENDED},
    review::states,
    text,
};

fn comment(gitea: &Gitea, by: &str, number: u64, body: &str) -> Value {
    let line = format!("POST issues/{number}/comments");
    gitea.call(by, &line, json!({ "body": body }))
}

/// Polls until the conversation of an issue or a pull request has these words.
fn until_said(gitea: &Gitea, world: &World, number: u64, words: &str) {
    until_it_says(words, || {
        world.cordon(&["poll"]);
        gitea.get(&format!("issues/{number}/comments")).to_string()
    });
}

fn reaction_to(gitea: &Gitea, comment: &Value) -> Value {
    let reactions = gitea.get(&format!("issues/comments/{}/reactions", comment["id"]));
    reactions[0]["content"].clone()
}

/// Lists the comments on the code of pull request 2, oldest first.
fn on_lines(gitea: &Gitea) -> Vec<Value> {
    let reviews = gitea.get("pulls/2/reviews").as_array().unwrap().clone();
    let of = |review: &Value| gitea.get(&format!("pulls/2/reviews/{}/comments", review["id"]));
    let lists = reviews.iter().map(of);
    lists
        .flat_map(|list| list.as_array().unwrap().clone())
        .collect()
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn from_the_label_to_the_merge_nobody_needs_the_console() {
    be_patient();
    let (gitea, mut world) = on_gitea(UNATTENDED);
    world.script = COLLEAGUE.into();
    world.restart();

    ask(&gitea, "acme");
    until_said(&gitea, &world, 1, "Which colour?");
    comment(&gitea, "stranger", 1, "Pink");
    until_it_says("Pink", || {
        world.cordon(&["poll"]) + &world.cordon(&["show", "1"])
    });
    let answer = comment(&gitea, "acme", 1, "Blue");
    until_said(&gitea, &world, 1, "Cordon opened #2");
    assert_eq!(reaction_to(&gitea, &answer), "eyes");
    assert_says!(
        gitea.get("pulls/2")["body"],
        "`custom`",
        "A rule in Cordon's config"
    );

    let comments = json!([{ "path": "README.md", "new_position": 2, "body": "/cordon Too dull" }]);
    let review = json!({ "event": "REQUEST_CHANGES", "body": "Not yet", "comments": comments });
    gitea.call("acme", "POST pulls/2/reviews", review);
    until_said(&gitea, &world, 2, "Cordon pushed a revision");
    world.wait(2, "done");
    let [theirs, ours] = on_lines(&gitea).try_into().unwrap();
    assert_eq!(reaction_to(&gitea, &theirs), "eyes");
    assert_says!(ours["body"], "It shines now.");
    assert_eq!(
        json!([ours["path"], ours["position"]]),
        json!(["README.md", 2])
    );

    gitea.push("acme", "acme/app", "trunk", "echo Red >>README.md");
    until_said(&gitea, &world, 2, "conflicts with its base");
    until(|| gitea.get("pulls/2")["mergeable"] == false);
    let command = comment(&gitea, "acme", 2, "/cordon rebase");
    until_said(&gitea, &world, 2, "Cordon merged");
    assert_eq!(reaction_to(&gitea, &command), "eyes");

    until(|| gitea.get("pulls/2")["mergeable"] == true);
    gitea.call("acme", "POST pulls/2/merge", json!({ "Do": "merge" }));
    assert_eq!(states(&world), ["done"; 3]);
    let merged = format!(
        "git pull -q {} trunk; cat README.md",
        gitea.remote("acme", "acme/app")
    );
    assert_eq!(gitea.clone.sh(&merged), "hello\nRed\nBlue");
    assert_eq!(world.json(&["report"])["total"]["merged"], 1);

    comment(&gitea, "acme", 2, "/cordon once more");
    until_said(&gitea, &world, 2, "the pull request is closed");
    comment(&gitea, "acme", 1, "/cordon help");
    until_said(&gitea, &world, 1, "Cordon listens to");
    assert_eq!(world.json(&["status"])["repos"][0]["troubles"], json!([]));
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_reviser_gets_the_log_of_a_job_of_actions_and_an_issue_can_be_submitted() {
    let (gitea, world) = on_gitea("revise_on_failed_check = true");
    let workflow =
        "on: pull_request\njobs:\n  test:\n    runs-on: any\n    steps:\n    - run: make";
    let add = format!("mkdir -p .gitea/workflows; echo '{workflow}' >.gitea/workflows/ci.yml");
    gitea.push("acme", "acme/app", "trunk", &add);
    gitea.call("stranger", "POST issues", json!({ "title": "Paint it" }));
    world.cordon(&["submit", "acme/app", "--issue", "1"]);
    world.publish(1);

    gitea.fail_next_job(&["compiling", "expected blue, and got red"]);
    job_appears(&world, 2);
    assert_says!(
        world.log(2),
        "The end of its log:\ncompiling\nexpected blue, and got red"
    );

    // After a run in another repository, the number in a run's link is no longer its id.
    gitea.call("acme", "POST /user/repos", json!({ "name": "other" }));
    let on_push = "sed -i s/pull_request/push/ .gitea/workflows/ci.yml";
    gitea.push("acme", "acme/other", "main", on_push);
    until(|| gitea.get("/repos/acme/other/actions/runs")["total_count"] == 1);
    world.publish(2);
    gitea.fail_next_job(&["still red"]);
    job_appears(&world, 3);
    assert_says!(world.log(3), "That needs Gitea 1.26");

    gitea.promote_the_bot();
    world.cordon(&["retry", "3"]);
    world.wait(3, "awaiting_approval");
    assert_says!(world.log(3), "The end of its log:\nstill red");
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_reply_on_the_website_reaches_the_reviser_and_an_answered_thread_is_known() {
    let (gitea, mut world) = on_gitea("");
    let reply = json!({ "thread": 1, "body": "Mended." });
    let result = json!({ "status": "success", "summary": "Done.", "replies": [reply] });
    world.script = format!(
        "cat $CORDON_PROMPT; [ $CORDON_KIND = fix ] && fix && exit\n\
         sed -i '2s/^/more /' README.md; echo '{result}' >$CORDON_RESULT"
    );
    world.restart();
    ask(&gitea, "acme");
    job_appears(&world, 1);
    world.publish(1);

    let comments = json!([{ "path": "README.md", "new_position": 2, "body": "A finding" }]);
    let body = "<!-- cordon:inline:0 -->";
    let review = json!({ "event": "COMMENT", "body": body, "comments": comments });
    let review = gitea.call("bot", "POST pulls/2/reviews", review);
    let form = format!(
        "origin=diff&side=proposed&line=2&path=README.md&content=Keep+the+API&reply={}\
         &single_review=true",
        review["id"]
    );
    gitea.submit("pulls/2/files/reviews/comments", &form);
    comment(&gitea, "acme", 2, "/cordon see the thread");
    job_appears(&world, 2);
    assert_says!(world.log(2), "Keep the API");
    world.publish(2);

    comment(&gitea, "acme", 2, "/cordon once more");
    job_appears(&world, 3);
    assert_says!(world.log(3), "An earlier revision has replied here.");
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn paths_choose_the_reviews_and_a_suggestion_stands_on_its_line() {
    let (gitea, world) = on_gitea("review = true\nreview_paths = ['review.sh']");
    gitea.push(
        "acme",
        "acme/app",
        "topic",
        "for name in $(seq 60); do touch a$name; done",
    );
    until(|| gitea.get("branches").to_string().contains("topic"));
    let pull = json!({ "head": "topic", "base": "trunk", "title": "A change" });
    gitea.call("acme", "POST pulls", pull);
    world.cordon(&["poll"]);
    assert_says!(world.cordon(&["why", "acme/app#1"]), "`review_paths`");

    let finding = json!({
        "severity": "warning", "title": "Odd", "path": "review.sh", "line": 1,
        "replacement": "true",
    });
    let script = format!("cat >review.sh <<'END'\njudge pass '{finding}'\nEND");
    gitea.push("acme", "acme/app", "topic", &script);
    job_appears(&world, 1);
    world.approve(1);
    world.wait(1, "done");

    let review = gitea.get("pulls/1/reviews")[0]["id"].clone();
    let inline = gitea.get(&format!("pulls/1/reviews/{review}/comments"));
    assert!(
        text(&inline[0]["body"]).ends_with("```suggestion\ntrue\n```"),
        "{inline}"
    );
}
