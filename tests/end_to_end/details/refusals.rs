//! Publishing goes on without an optional write that the forge refuses.

use super::*;

#[test]
fn a_locked_issue_costs_only_the_comment_and_the_job_says_so() {
    let world = waiting("");
    refuse(&world, "POST */comments", 403, "The issue is locked");
    world.publish(1);

    assert!(world.github.issue("acme/app", 1).get().closed);
    assert_says!(
        world.cordon(&["show", "1"]),
        "skipped the comment on #1",
        "is locked"
    );
    let job = world.job(1);
    assert_says!(job["detail"], "skipped the comment on #1");
    assert_says!(job["published"], "no comment on #1", "closed #1");
    assert_says!(
        world.cordon(&["audit", "export"]),
        "write_skipped",
        "is locked"
    );

    revise(&world);
    world.publish(2);
    assert_says!(world.job(2)["detail"], "skipped the comment on #2");
}

#[test]
fn a_pull_request_is_opened_although_all_else_is_refused() {
    let world = waiting("draft = true\nlabels = ['a', 'b']\nreviewers = ['admin']");
    let no_drafts = Fault::status(422, "Draft pull requests are not supported");
    world.github.inject("POST */pulls", 1, no_drafts);
    refuse(&world, "POST */labels", 403, "No labels");
    refuse(
        &world,
        "POST */requested_reviewers",
        422,
        "Not a collaborator",
    );
    refuse(&world, "PATCH */issues/1", 403, "No closing");
    world.publish(1);

    assert!(!world.github.pull(2).get().draft);
    assert_says!(
        world.job(1)["detail"],
        "the draft option",
        "are not supported",
        "the labels",
        "the reviewers",
        "the closing of #1"
    );

    // Cordon did not close the issue, so it does not reopen the issue that a person closed.
    world.github.clear_faults();
    for number in [1, 2] {
        let issue = world.github.issue("acme/app", number);
        issue.change(|issue| issue.closed = true);
    }
    world.cordon(&["poll"]);
    world.cordon(&["poll"]);
    assert!(world.github.issue("acme/app", 1).get().closed);
}

#[test]
fn one_refused_reviewer_or_label_costs_no_other() {
    let world = waiting("labels = ['bad', 'good']\nreviewers = ['acme/core', 'gone', 'admin']");
    // The first request has every name, and each further request has one.
    let refusal = || Fault::status(422, "Not that one");
    world.github.inject("POST */labels", 2, refusal());
    world
        .github
        .inject("POST */requested_reviewers", 3, refusal());
    world.publish(1);

    let pull = world.github.pull(2);
    assert_eq!(pull.issue.get().labels, ["good"]);
    assert_eq!(pull.get().reviewers["reviewers"], json!(["admin"]));
    assert_says!(
        world.job(1)["detail"],
        "the labels bad (",
        "the reviewers acme/core, gone ("
    );
}

#[test]
fn a_rate_limit_or_an_outage_skips_nothing() {
    let world = waiting("draft = true\nlabels = ['bot']");
    let limit = Fault::Answer(403, vec![("retry-after", "1".into())], json!({}));
    world
        .github
        .inject("POST */pulls", 1, Fault::status(503, "Down"));
    world.github.inject("POST */labels", 1, limit);
    world
        .github
        .inject("PATCH */issues/1", 1, Fault::status(408, "Timeout"));
    world.publish(1);

    let pull = world.github.pull(2);
    assert!(pull.get().draft && world.github.issue("acme/app", 1).get().closed);
    assert_eq!(pull.issue.get().labels, ["bot"]);
    assert_eq!(world.job(1)["detail"], Value::Null);
}

#[test]
fn an_issue_that_is_deleted_while_its_comment_is_in_doubt_does_not_hold_the_job() {
    let mut world = waiting("");
    let comments = "POST */comments";
    world.github.inject(comments, 1, Fault::Hang);
    world.approve(1);
    until(|| !world.github.seen(comments).is_empty());

    let issue = world.github.issue("acme/app", 1);
    issue.change(|issue| issue.gone = Some(410));
    world.crash();
    world.start();
    assert_says!(world.wait(1, "done")["detail"], "skipped the comment on #1");
}

#[test]
fn a_review_needs_its_comment_and_goes_on_without_its_status() {
    let mut world = world(REVIEWER);
    world.repos += "review = true";
    let world = world.started();
    let pull = world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    world.cordon(&["poll"]);

    let locked = Fault::status(403, "Locked");
    world.github.inject("POST */comments", 1, locked);
    refuse(&world, "POST */statuses/*", 403, "No statuses");
    world.approve(1);
    assert_eq!(
        world.wait(1, "needs_attention")["reason"],
        "publish_refused"
    );

    world.approve_anyway(1);
    assert_says!(
        world.wait(1, "done")["detail"],
        "skipped the status cordon/review"
    );
    assert_eq!(pull.our_comments().len(), 1);
}

#[test]
fn a_failing_status_is_not_skipped_where_a_pass_would_stand() {
    let script = format!(
        "{REVIEWER}\nhold; [ ! -e $output/fail ] || judge fail \"$(finding blocking Bad a 1)\""
    );
    let mut world = world(&script);
    world.repos += "review = true";
    let world = world.started();
    let pull = world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    world.cordon(&["poll"]);
    world.until_held(1);
    world.release(1, 1);
    world.approve(1);
    world.wait(1, "done");

    pull.issue.comment("maintainer", "/cordon review");
    world.cordon(&["poll"]);
    world.until_held(2);
    std::fs::write(world.path("state/work/2-1/output/fail"), "").unwrap();
    world.release(2, 1);
    refuse(&world, "POST */statuses/*", 403, "No statuses");
    world.approve(2);
    assert_says!(world.wait(2, "needs_attention")["detail"], "No statuses");
}

#[test]
fn an_investigation_whose_comment_is_refused_is_not_done() {
    let world = world("ok Found").started();
    let issue = world
        .github
        .open_issue("acme/app", "maintainer", "Why?", "Please.");
    issue.label_as("maintainer", "cordon:investigate");
    world.cordon(&["poll"]);

    refuse(&world, "POST */comments", 403, "Locked");
    world.approve(1);
    assert_eq!(
        world.wait(1, "needs_attention")["reason"],
        "publish_refused"
    );
}
