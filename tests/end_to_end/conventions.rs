//! Tests the settings that fit a change to a repository's conventions, such as branch names,
//! signatures and templates.

use std::process::Command;

use cordon_testkit::{Terminal, assert_says, github::Fault, run};
use serde_json::json;

use crate::{review::after_poll, world};

#[test]
fn the_base_the_names_the_draft_its_labels_and_its_reviewers_follow_the_config() {
    let mut world = world("fix");
    world.repos += "base_branch = 'next'\nbranch_prefix = 'bot-'\n\
                    author = 'Ada Bot <ada@example.invalid>'\ndraft = true\nlabels = ['bot']\n\
                    reviewers = ['@admin', 'acme/core']";
    world.start();

    assert_says!(world.cordon(&["status"]), "no branch next");
    let base = world.repo.sh(
        "git commit-tree -p trunk -m Next trunk^{tree} | xargs git branch next; git rev-parse next",
    );
    let commit = world.publish(world.request("Fix"));
    let pull = world.github.pull(2);
    assert_eq!(
        (pull.get().head, pull.get().base, pull.get().draft),
        (format!("bot-issue-1-{commit:.10}"), "next".into(), true)
    );
    assert_eq!(
        world
            .repo
            .sh(&format!("git log -1 --format='%P %an %ce' {commit}")),
        format!("{base} Ada Bot ada@example.invalid")
    );
    assert_eq!(pull.issue.get().labels, ["bot"]);
    assert_eq!(
        pull.get().reviewers,
        json!({ "reviewers": ["admin"], "team_reviewers": ["core"] })
    );

    world.github.inject(
        "POST */requested_reviewers",
        usize::MAX,
        Fault::status(422, "Not a collaborator"),
    );
    world.publish(world.request("Another"));
    assert_says!(
        world.job(2)["published"],
        "no reviewers",
        "Not a collaborator",
        "closed #3"
    );
}

#[test]
fn a_push_that_branch_rules_refuse_is_planned_again_and_signed_with_no_new_run() {
    let mut world = world("fix");
    run(Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-f"])
        .arg(world.path("key")));
    world.repo.sh(&format!(
        "echo \"owner@example.invalid $(cat {})\" >.git/signers; \
         git config gpg.ssh.allowedSignersFile $PWD/.git/signers
        printf '#!/bin/sh\\nread old new name; git verify-commit $new && exit; \
            echo Commits must be signed; exit 1' >.git/hooks/pre-receive
        chmod +x .git/hooks/pre-receive",
        world.path("key.pub").display()
    ));
    world.start();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    world.cordon(&[
        "edit",
        "1",
        "--plan",
        crate::text(&job["plan"]["digest"]),
        "--title",
        "My title",
    ]);
    world.approve(1);
    let job = world.wait(1, "needs_attention");
    assert_says!(job, "publish_refused", "Commits must be signed");
    assert_says!(world.refused(&["replan", "1"]), "the plan that it has");

    world.repos += "author = 'Ada <ada@example.invalid>'\n\
                    committer = 'Owner <owner@example.invalid>'\nclose_issue = 'on-merge'\n\
                    signing_key = { file = 'key.pub' }";
    world.write_config();
    assert_says!(
        world.refused(&["config", "check"]),
        "is not a private Ed25519 key"
    );

    world.repos = world.repos.replace("key.pub", "key");
    world.restart();
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("m replan");
    terminal.press("m", "[> Cancel <]");
    terminal.confirm("Replan", "has a new plan");
    assert!(world.github.pulls().is_empty());

    let commit = world.publish(1);
    assert_eq!(
        world
            .repo
            .sh(&format!("git log -1 --format='%G? %GS %ce %ae' {commit}")),
        "G owner@example.invalid owner@example.invalid ada@example.invalid"
    );

    let pull = world.github.pull(2).get();
    assert_eq!(
        (&*pull.title, &pull.body[..10], &world.job(1)["run"]),
        ("My title", "Closes #1.", &json!(1))
    );
    assert_says!(world.refused(&["replan", "1"]), "the plan that it has");
}

#[test]
fn a_refused_pull_request_is_planned_again_after_its_push_and_an_alarm_outlasts_that() {
    let mut world = world("echo a >CODEOWNERS; ok");
    world.repos += "draft = true";
    world.start();

    world
        .github
        .inject("POST */pulls", 1, Fault::status(403, "Not now"));
    world.wait(world.request("Fix"), "needs_attention");
    world.approve_anyway(1);
    assert_eq!(
        world.wait(1, "needs_attention")["reason"],
        "publish_refused"
    );

    world.repos = world.repos.replace("true", "false");
    world.restart();
    world.cordon(&["replan", "1"]);
    assert_eq!(world.job(1)["reason"], "protected_path");

    world.approve_anyway(1);
    world.wait(1, "done");
    assert_eq!(
        (
            world.repo.other_branches().len(),
            world.github.pull(2).get().draft
        ),
        (1, false)
    );
}

#[test]
fn the_worker_fills_in_the_template_or_it_is_added_blank() {
    let world = world(concat!(
        "fix; grep -A1 Checklist $CORDON_PROMPT; ",
        r#"[ $title = Blank ] || echo '{"status": "success", "pull_request_body": "#,
        r#""Checklist: all done"}' >$CORDON_RESULT"#,
    ));
    world.repo.commit(
        "mkdir .github; printf 'Checklist\\n<!-- Be brief -->\\n' \
         >.github/PULL_REQUEST_TEMPLATE.md",
    );
    let world = world.started();

    for title in ["Filled", "Blank"] {
        world.publish(world.request(title));
    }
    assert_says!(world.log(1), "Be brief");

    let pulls = world.github.pulls();
    assert!(
        pulls[0]
            .body
            .ends_with("<blockquote>\n\nChecklist: all done\n\n</blockquote>"),
        "{}",
        pulls[0].body
    );
    assert!(
        pulls[1]
            .body
            .ends_with("did not fill in:\n\n<blockquote>\n\nChecklist\n\n</blockquote>"),
        "{}",
        pulls[1].body
    );
}

#[test]
fn a_template_is_found_wherever_a_forge_looks_for_it() {
    let world = world("grep 'Checklist of' $CORDON_PROMPT; ok").started();
    for home in ["docs", ".", ".github", ".gitea", ".forgejo"] {
        world.repo.commit(&format!(
            "mkdir -p {home}; echo 'Checklist of {home}/' >{home}/pull_request_template.md"
        ));
        let id = world.request("Fix");
        world.wait(id, "done");
        assert_eq!(world.log(id), format!("Checklist of {home}/\n"));
    }
}

#[test]
fn the_gate_says_when_a_plan_has_come_to_conflict_with_its_base() {
    let world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    for (change, conflicts) in [
        ("echo a >a", false),
        ("echo theirs >>README.md", true),
        ("echo hello >README.md", false),
    ] {
        world.repo.commit(change);
        let cautions = after_poll(&world, 1, "awaiting_approval")["cautions"].to_string();
        assert_eq!(
            cautions.contains("conflicts with trunk, which a retry would start from: README.md"),
            conflicts,
            "{cautions}"
        );
    }
}
