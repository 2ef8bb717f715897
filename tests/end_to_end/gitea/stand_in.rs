//! What the real server of the other tests cannot show. The stand-in plays Gitea here.

use cordon_testkit::{
    World, assert_says,
    github::{Fault, GitHub},
};
use serde_json::{Value, json};

use crate::{CORDON, intake::numbers_taken};

/// Starts a world with a labelled issue, whose timeline shows the label on its third page.
///
/// Newer versions of Gitea always split the timeline into pages, and then drop the references that
/// the account may not see. So the first page is short, and the second is empty.
fn with_a_labelled_issue() -> World {
    let world = World::with_github(CORDON, "fix", GitHub::start("/api/v1")).started();
    let issue = world.github.open_issue("acme/app", "admin", "Fix", "");
    let at = issue.label("admin").get().updated_at.to_string();

    let comment = json!({ "id": 1, "type": "comment", "created_at": at });
    let label = json!({
        "id": 120,
        "type": "label",
        "user": { "login": "admin" },
        "label": { "name": "cordon:fix" },
        "body": "1",
        "created_at": at,
    });
    always_answer(&world, "GET */timeline?limit=50", json!([comment]));
    always_answer(&world, "GET */timeline?*page=3", json!([label]));
    always_answer(&world, "GET */timeline?*", json!(null));
    world
}

fn always_answer(world: &World, pattern: &str, body: Value) {
    world
        .github
        .inject(pattern, usize::MAX, Fault::Answer(200, vec![], body));
}

#[test]
fn a_label_is_seen_behind_short_and_empty_pages() {
    assert_eq!(numbers_taken(&with_a_labelled_issue()), [1]);
}

#[test]
fn a_pull_request_is_found_again_among_more_than_can_be_read() {
    let world = with_a_labelled_issue();
    world.cordon(&["poll"]);
    let branch = world.wait(1, "awaiting_approval")["plan"]["actions"][0]["branch"].clone();

    let repo = world.github.state().repo("acme/app").id;
    let pull = |number: u64, branch: &Value| json!({ "id": number, "number": number, "head": { "ref": branch, "repo": { "id": repo } } });
    let others = (100..150).map(|number| pull(number, &json!("topic")));
    always_answer(&world, "GET */pulls?*state=all*", others.collect());
    always_answer(&world, "GET */pulls/trunk/*", pull(2, &branch));
    world.github.inject("POST */pulls", 1, Fault::LoseReply);

    world.publish(1);
    assert_says!(world.job(1)["published"], "pull request #2");
    assert_eq!(world.github.seen("POST */pulls").len(), 1);
    assert!(world.github.seen("GET */pulls?*state=all*").len() <= 4);
}
