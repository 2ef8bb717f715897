//! The reviews and the checks of Cordon's own pull request, and finding it again.

use cordon_testkit::{Gitea, World, assert_says, until};
use serde_json::{Value, json};

use super::{ask, job_appears, on_gitea};
use crate::{
    review::{after_poll, states},
    text,
};

/// Starts a world in which job 1 has opened pull request 2.
fn opened(settings: &str) -> (Gitea, World) {
    let (gitea, world) = on_gitea(settings);
    ask(&gitea, "acme");
    world.cordon(&["poll"]);
    world.publish(1);
    (gitea, world)
}

fn request_changes(gitea: &Gitea, body: &str) -> Value {
    let review = json!({ "event": "REQUEST_CHANGES", "body": body });
    gitea.call("acme", "POST pulls/2/reviews", review)
}

fn dismiss(gitea: &Gitea, review: &Value) {
    let line = format!("POST pulls/2/reviews/{}/dismissals", review["id"]);
    gitea.call("acme", &line, json!({ "message": "Never mind" }));
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_second_request_for_changes_takes_nothing_back_and_a_dismissal_does() {
    let (gitea, world) = opened("");
    dismiss(&gitea, &request_changes(&gitea, "Make it green"));
    request_changes(&gitea, "Make it blue");
    request_changes(&gitea, "Make it shiny");
    job_appears(&world, 2);
    assert_says!(world.log(2), "Make it blue", "Make it shiny");
    assert!(!world.log(2).contains("Make it green"));

    let last = request_changes(&gitea, "Make it round");
    assert_eq!(states(&world), ["done", "awaiting_approval"]);

    dismiss(&gitea, &last);
    assert_says!(after_poll(&world, 2, "withdrawn")["detail"], "taken back");
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_cancelled_run_is_no_failure_and_every_page_of_statuses_is_read() {
    let (gitea, world) = opened("revise_on_failed_check = true");
    let branch = gitea.get("pulls/2")["head"]["ref"].clone();
    let branch = text(&branch);
    let add_a_workflow = format!(
        "git fetch -q {} {branch}; git reset -q --hard FETCH_HEAD; mkdir -p .gitea/workflows
         printf 'on: push\\njobs:\\n  test:\\n    runs-on: none\\n    steps:\\n    - run: ls\\n' \
             >.gitea/workflows/ci.yml",
        gitea.remote("acme", "acme/app")
    );
    let head = gitea.push("acme", "acme/app", branch, &add_a_workflow);
    let status = || gitea.get(&format!("commits/{head}/status"))["statuses"][0].clone();

    until(|| status()["status"] == "pending" && gitea.get("pulls/2")["head"]["sha"] == head);
    // Gitea sometimes starts a second run for the commit, in place of the first.
    until(|| {
        let address = status()["target_url"].clone();
        let run = text(&address).split('/').nth_back(2).unwrap();
        gitea.submit(&format!("actions/runs/{run}/cancel"), "");
        status()["status"] == "failure"
    });
    assert_eq!(states(&world), ["done"]);

    for index in 0..60 {
        let state = if index == 0 || index == 59 {
            "failure"
        } else {
            "success"
        };
        let status = json!({ "state": state, "context": format!("ci-{index}") });
        gitea.call("acme", &format!("POST statuses/{head}"), status);
    }
    job_appears(&world, 2);
    assert_says!(world.log(2), "ci-0 failed", "ci-59 failed");
    assert!(!world.log(2).contains("cancelled"));
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_pull_request_that_exists_already_is_found_though_its_branch_had_an_earlier_one() {
    let (gitea, world) = on_gitea("");
    let allow_pulls = |allowed: bool| {
        let fields = json!({ "has_pull_requests": allowed });
        gitea.call("acme", "PATCH /repos/acme/app", fields);
    };
    ask(&gitea, "acme");
    world.cordon(&["poll"]);

    // The branch is pushed, and the pull request is refused.
    allow_pulls(false);
    let branch = world.approve(1)["plan"]["actions"][0]["branch"].clone();
    world.wait(1, "needs_attention");
    allow_pulls(true);

    let pull = json!({ "head": branch, "base": "trunk", "title": "A change" });
    until(|| gitea.get("branches").to_string().contains(text(&branch)));
    gitea.call("bot", "POST pulls", pull.clone());
    gitea.call("acme", "PATCH pulls/2", json!({ "state": "closed" }));
    gitea.call("bot", "POST pulls", pull);

    world.approve_anyway(1);
    assert_says!(world.wait(1, "done")["published"], "pulls/3");
}
