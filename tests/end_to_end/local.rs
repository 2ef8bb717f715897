//! A repository on disk, with no GitHub.

use cordon_testkit::{Repo, World, assert_says};

use crate::{text, world};

/// Returns a world with no forge, and the repository on disk that its config calls `mine`.
pub fn with_local(script: &str) -> (World, Repo) {
    let mut world = world(script);
    let repo = Repo::create(&world.path("my repo"));
    repo.commit("echo hello >README.md");
    world.repos = "[[repo]]\nname = 'mine'\npath = '~/my repo'\n".into();
    world.environment.clear();
    (world, repo)
}

#[test]
fn the_result_is_a_branch_and_the_checkout_is_untouched() {
    let (world, repo) = with_local("cat $CORDON_PROMPT README.md; fix");
    repo.sh("echo staged >staged; git add staged; echo UNCOMMITTED >>README.md");
    repo.sh("printf '#!/bin/sh\ntouch ../hook-ran' >hook; \
             for name in pre-receive reference-transaction; do install -D hook .git/hooks/$name; \
             done");
    let checkout = || repo.sh("cat .git/HEAD README.md; git rev-parse HEAD; cksum .git/index; ls");
    let before = checkout();
    let world = world.started();

    assert_eq!(
        world.json(&["submit", "./my repo", "Greet better", "--body", "- in full"])["number"],
        serde_json::Value::Null
    );

    let job = world.wait(1, "awaiting_approval");
    assert_says!(world.log(1), "Greet better", "- in full");
    assert!(repo.other_branches().is_empty() && !world.log(1).contains("UNCOMMITTED"));

    world.publish(1);
    let branch = text(&job["plan"]["actions"][0]["branch"]);
    assert_eq!(
        repo.sh(&format!("git show {branch}:README.md")),
        "hello\nfixed"
    );
    assert_eq!(checkout(), before);
    assert!(world.github.seen("*").is_empty());
}

#[test]
fn bare_and_shallow_clones_work() {
    let (mut world, repo) = with_local("git log --oneline && fix");
    repo.commit("echo second >second");
    repo.sh("git clone -q --bare . ../bare.git; git clone -q --depth 1 \"file://$PWD\" ../shallow");
    world.repos = "[[repo]]\npath = 'bare.git'\n[[repo]]\npath = 'shallow'".into();
    world.start();

    for (id, name, directory) in [(1, "bare", "bare.git"), (2, "shallow", "shallow")] {
        world.cordon(&["submit", name, "Fix"]);
        let commit = world.publish(id);
        assert_says!(
            repo.sh(&format!("git -C ../{directory} branch --contains {commit}")),
            "cordon/job-"
        );
    }
}

#[test]
fn what_cannot_be_submitted_says_why() {
    let (mut world, repo) = with_local("fix");
    Repo::create(&world.path("empty"));
    repo.sh("mkdir inside; git checkout -q --detach");
    world.repos += "[[repo]]\npath = 'empty'\n[[repo]]\npath = 'absent'\n[[repo]]\n\
                    path = 'my repo/inside'\n[[repo]]\nname = 'acme/app'";
    world
        .environment
        .push(("GITHUB_TOKEN".into(), "unused".into()));
    world.start();

    for (name, title, cause) in [
        ("mine", "Fix", "HEAD is detached"),
        ("empty", "Fix", "is empty"),
        ("absent", "Fix", "Correct `path`"),
        ("inside", "Fix", "the top of a repository"),
        ("acme/app", "Fix", "Bad credentials"),
        ("typo", "Fix", "It has: mine, empty"),
        ("mine", " ", "the title is empty"),
    ] {
        assert_says!(world.refused(&["submit", name, title]), cause);
    }

    repo.sh("git checkout -q trunk");
    world.cordon(&["submit", "mine", "Fix"]);
    world.wait(1, "awaiting_approval");
}
