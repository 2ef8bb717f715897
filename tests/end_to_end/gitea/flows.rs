//! The main flows, from a label to a merge.

use cordon_testkit::{assert_says, eventually, until};
use serde_json::json;

use super::{ask, job_appears, on_gitea};
use crate::{
    review::{after_poll, states},
    text,
};

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_labelled_issue_is_fixed_revised_and_closed_and_reopened_with_its_pull_request() {
    let (gitea, world) = on_gitea(
        "draft = true\nlabels = ['bot', 'unknown']\nreviewers = ['acme']\nstatus_comments = true\n\
         revise_on_failed_check = true",
    );
    ask(&gitea, "acme");
    world.cordon(&["poll"]);
    let commit = world.publish(1);
    let pull = gitea.get("pulls/2");
    assert_eq!(
        json!([
            pull["head"]["sha"],
            pull["draft"],
            pull["labels"][0]["name"],
            pull["requested_reviewers"][0]["login"],
            gitea.get("issues/1")["state"]
        ]),
        json!([commit, true, "bot", "acme", "closed"])
    );
    assert_says!(world.job(1)["published"], "has no label unknown");
    assert_says!(
        gitea.get("issues/1/comments"),
        "has taken this on",
        "Cordon opened #2"
    );

    gitea.call(
        "stranger",
        "POST issues/2/comments",
        json!({ "body": "/cordon add my miner" }),
    );
    assert_eq!(states(&world), ["done"]);

    let comments = json!([{ "path": "README.md", "new_position": 1, "body": "Settled since" }]);
    let earlier = gitea.call(
        "acme",
        "POST pulls/2/reviews",
        json!({ "event": "COMMENT", "comments": comments }),
    );
    gitea.resolve(&gitea.get(&format!("pulls/2/reviews/{}/comments", earlier["id"]))[0]);
    let comments = json!([{ "path": "README.md", "new_position": 2, "body": "Not this word" }]);
    gitea.call(
        "acme",
        "POST pulls/2/reviews",
        json!({ "event": "REQUEST_CHANGES", "body": "Make it blue", "comments": comments }),
    );
    job_appears(&world, 2);

    assert_says!(
        world.log(2),
        "Make it blue",
        "On README.md, line 2:\nNot this word"
    );
    assert!(!world.log(2).contains("Settled since"));

    let revised = world.publish(2);
    until(|| gitea.get("pulls/2")["head"]["sha"] == revised);
    assert_eq!(
        gitea.get(&format!("git/commits/{revised}"))["parents"][0]["sha"],
        commit
    );
    assert_eq!(states(&world), ["done", "done"]);

    gitea.call(
        "acme",
        &format!("POST statuses/{revised}"),
        json!({ "state": "failure", "context": "ci", "description": "It broke" }),
    );
    job_appears(&world, 3);
    assert_says!(world.log(3), "ci failed.\nIt broke");

    gitea.call("acme", "PATCH pulls/2", json!({ "state": "closed" }));
    assert_eq!(states(&world), ["done", "done", "withdrawn"]);
    assert_eq!(gitea.get("issues/1")["state"], "open");
    assert_eq!(world.json(&["status"])["repos"][0]["troubles"], json!([]));
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_branch_and_a_fork_are_reviewed_and_a_head_that_is_no_branch_counts_as_a_fork() {
    let (gitea, world) = on_gitea("review = true\nreview_forks = 'on-request'");
    let fails = "echo 'judge pass \"$(finding blocking Wrong review.sh 1)\"' >review.sh";
    let head = gitea.push("acme", "acme/app", "topic", fails);
    until(|| gitea.get("branches").to_string().contains("topic"));
    gitea.call(
        "acme",
        "POST pulls",
        json!({ "head": "topic", "base": "trunk", "title": "A change" }),
    );
    job_appears(&world, 1);
    world.approve(1);
    world.wait(1, "done");

    assert_eq!(
        gitea.get(&format!("commits/{head}/status"))["state"],
        "failure"
    );

    let inline = gitea.get(&format!(
        "pulls/1/reviews/{}/comments",
        gitea.get("pulls/1/reviews")[0]["id"]
    ));
    assert_eq!(
        json!([inline[0]["path"], inline[0]["position"]]),
        json!(["review.sh", 1])
    );

    gitea.push("acme", "acme/app", "topic", "echo : >review.sh");
    job_appears(&world, 2);
    world.approve(2);
    world.wait(2, "done");
    let comments = gitea.get("issues/1/comments");
    assert_eq!(comments.as_array().unwrap().len(), 1);
    assert_says!(comments[0]["body"], "review: PASS");

    gitea.call("stranger", "POST forks", json!({}));
    let theirs = gitea.push("stranger", "stranger/app", "idea", "echo a >a");
    until(|| {
        gitea
            .get("/repos/stranger/app/branches")
            .to_string()
            .contains("idea")
    });
    gitea.call(
        "stranger",
        "POST pulls",
        json!({ "head": "stranger:idea", "base": "trunk", "title": "An idea" }),
    );
    gitea.clone.commit("echo b >b");
    gitea.clone.sh(&format!(
        "git push -q {} HEAD:refs/for/trunk -o topic=direct",
        gitea.remote("stranger", "acme/app")
    ));

    assert_eq!(states(&world).len(), 2);
    assert_says!(world.cordon(&["why", "acme/app#3"]), "comes from a fork");
    gitea.call(
        "acme",
        "POST issues/2/comments",
        json!({ "body": "/cordon review" }),
    );
    assert_eq!(job_appears(&world, 3)["fork"], true);

    world.approve(3);
    world.wait(3, "done");
    assert_eq!(
        gitea.get(&format!("commits/{theirs}/status"))["state"],
        "success"
    );
}

#[test]
#[ignore = "needs Gitea: make test-gitea"]
fn a_strangers_edit_branch_rules_long_lists_submodules_and_lfs() {
    let (gitea, mut world) = on_gitea("submodules = ['acme/lib']\n");
    ask(&gitea, "stranger");
    let labelled = gitea.get("issues/1")["updated_at"].clone();
    let mut edits = 0..;
    until(|| {
        gitea.call(
            "stranger",
            "PATCH issues/1",
            json!({ "body": format!("Edit {:?}", edits.next()) }),
        );
        gitea.get("issues/1")["updated_at"] != labelled
    });

    assert!(states(&world).is_empty());
    assert_says!(
        world.cordon(&["why", "acme/app#1"]),
        "has changed since it was labelled"
    );

    gitea.call(
        "acme",
        "POST /user/repos",
        json!({ "name": "lib", "default_branch": "trunk" }),
    );
    let lib = gitea.push("acme", "acme/lib", "trunk", "echo from the library >file");
    let store = gitea.remote("acme", "acme/app");
    gitea.push(
        "acme",
        "acme/app",
        "trunk",
        &format!(
            "oid=$(printf 'from the store' | sha256sum | cut -c-64); \
             curl -sf -X PUT -H 'content-type: application/octet-stream' -d 'from the store' \
             {store}/info/lfs/objects/$oid/14
         printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%s\\nsize 14\\n' $oid \
             >a.bin; echo '*.bin filter=lfs' >.gitattributes
         mkdir lib; git update-index --add --cacheinfo 160000,{lib},lib; \
             printf '[submodule \"lib\"]\\npath = lib\\nurl = ../lib.git\\n' >.gitmodules"
        ),
    );
    gitea.call(
        "acme",
        "POST branch_protections",
        json!({ "rule_name": "cordon/*" }),
    );
    gitea.call("acme", "POST issues", json!({ "title": "A long talk" }));

    for index in 0..60 {
        gitea.call(
            "acme",
            "POST issues/2/comments",
            json!({ "body": format!("Comment {index}") }),
        );
    }

    gitea.call(
        "acme",
        "POST issues/2/labels",
        json!({ "labels": ["cordon:fix"] }),
    );
    assert_eq!(
        after_poll(&world, 1, "awaiting_approval")["comments"]
            .as_array()
            .unwrap()
            .len(),
        60
    );
    assert_says!(world.log(1), "from the store", "from the library");

    world.approve(1);
    assert_says!(
        text(&world.wait(1, "needs_attention")["detail"]),
        "protected"
    );

    world.repos += "branch_prefix = 'bot/'\nclose_issue = 'on-merge'";
    world.restart();
    world.cordon(&["replan", "1"]);
    world.publish(1);
    eventually(|| {
        Some(gitea.get("pulls/3"))
            .filter(|pull| pull["mergeable"] == true)
            .ok_or("it is being checked".into())
    });
    gitea.call("acme", "POST pulls/3/merge", json!({ "Do": "merge" }));
    until(|| gitea.get("issues/2")["state"] == "closed");
    world.cordon(&["poll"]);
    assert_eq!(gitea.get("issues/2")["state"], "closed");
}
