//! What a report and a repository's warnings say on Gitea.

use cordon_testkit::{assert_says, until};
use serde_json::json;

use super::{ask, on_gitea};

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_closed_pull_request_counts_as_merged_once_it_is_reopened_and_merged() {
    let (gitea, world) = on_gitea("");
    ask(&gitea, "acme");
    world.cordon(&["poll"]);
    let caution = "The forge could not say who edited the issue.";
    assert_says!(world.wait(1, "awaiting_approval")["cautions"], caution);
    assert_says!(world.json(&["repos"])[0]["cautions"], caution);
    world.publish(1);

    let state = || {
        world.cordon(&["poll"]);
        world.job(1)["pull_request"]["state"].clone()
    };
    assert_eq!(state(), "open");
    gitea.call("acme", "PATCH pulls/2", json!({ "state": "closed" }));
    assert_eq!(state(), "closed");

    gitea.call("acme", "PATCH pulls/2", json!({ "state": "open" }));
    until(|| gitea.get("pulls/2")["mergeable"] == true);
    gitea.call("acme", "POST pulls/2/merge", json!({ "Do": "squash" }));
    until(|| state() == "merged");
    let total = &world.json(&["report"])["total"];
    assert_eq!(
        json!([total["merged"], total["closed_unmerged"]]),
        json!([1, 0])
    );
}
