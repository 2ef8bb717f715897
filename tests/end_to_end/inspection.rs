//! Tests the inspection that stops a plan from being published, even under `auto_approve`.

use cordon_testkit::{
    World, assert_says,
    github::{From, TOKEN},
    until_it_says,
};
use serde_json::json;

use crate::{review::REVIEWER, text, world};

/// A script that puts two secrets together at run time, so that no scanner takes this file for a
/// leak.
const SECRETS: &str =
    r#"part=Q7ZK2MXW4BJT6HRN3VPD5LCF7GSY2AEU4WKM6TZB; old=npm_$part; new=npm_A$part"#;

/// Returns a world whose worker runs the branch of the shell `case` that matches its issue's title.
fn inspecting(cases: &str, settings: &str) -> World {
    let mut world = world(&format!("{SECRETS}; ok; case $title in {cases} esac"));
    world.repo.commit(&format!(
        "{SECRETS}; mkdir .github src; seq 50 >.github/CODEOWNERS; echo $old >src/old; \
         ln -s /etc src/outside; ln -s .. src/up"
    ));
    world.top += "\nworkers = 4";
    world.repos += &format!("auto_approve = ['fix', 'review']\n{settings}");
    world
}

#[track_caller]
fn assert_stopped(world: &World, cases: &[(&str, &str, &str)]) {
    let ids: Vec<_> = cases
        .iter()
        .map(|(title, ..)| world.request(title))
        .collect();
    for (id, (title, reason, detail)) in ids.into_iter().zip(cases) {
        let job = world.wait(id, "needs_attention");
        assert_eq!(job["reason"], *reason, "{title}");
        assert_says!(job["detail"], detail);
        assert!(std::path::Path::new(text(&job["quarantine"])).exists());
    }
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn a_quarantine_shows_every_alarm() {
    let world = inspecting("*) echo a >>.github/CODEOWNERS; ln -s /etc src/sly ;;", "").started();
    world.wait(world.request("Two"), "needs_attention");
    let shown = world.cordon(&["show", "1"]);
    let quarantine = shown
        .split("\n\n")
        .filter(|part| part.contains("Kept in"))
        .last()
        .unwrap();
    assert_says!(quarantine, "protected paths", "out of the tree");
}

#[test]
fn paths_links_submodules_and_size_are_inspected() {
    let cases = r#"
        case) mkdir -p .GitHub/workflows; echo a >.GitHub/workflows/a.yml ;;
        rename) mv .github/CODEOWNERS src/owners ;;
        own) echo a >src/prod.tf ;;
        outside) echo a >>README.md ;;
        link) ln -s up/.. src/sly ;;
        bytes) ln -s /etc "$(printf 'src/l\376')"; ln -s old "$(printf 'src/l\377')" ;;
        module) echo a >.gitmodules ;;
        large) seq 5000 >src/large ;;
        *) echo a >src/a; ln -s ../README.md src/inside ;;"#;
    let settings = "protected_paths = ['*.tf']\nallowed_paths = ['src/**', '.gitmodules']\n\
                    max_change_size = '10KiB'";
    let world = inspecting(cases, settings).started();

    assert_stopped(
        &world,
        &[
            (
                "case",
                "protected_path",
                "protected paths: .GitHub/workflows/a.yml",
            ),
            (
                "rename",
                "protected_path",
                "protected paths: .github/CODEOWNERS",
            ),
            ("own", "protected_path", "protected paths: src/prod.tf"),
            (
                "outside",
                "protected_path",
                "outside `allowed_paths`: README.md",
            ),
            ("link", "unsafe_link", "out of the tree: src/sly\""),
            ("bytes", "unsafe_link", "xfe"),
            ("module", "new_submodule", ".gitmodules"),
            ("large", "oversized_change", "max_change_size"),
        ],
    );

    world.approve_anyway(1);
    world.wait(1, "done");
    world.wait(world.request("clean"), "done");
}

#[test]
fn a_new_secret_stops_a_plan_and_is_masked_wherever_it_is_shown() {
    let cases = format!(
        r#"
        shape) echo $new; echo "key = $new" >>src/old; ok "I used $old" ;;
        binary) printf '\0%s\0' $new >blob ;;
        name) echo a >$new ;;
        held) printf 'user:%s' $(echo {} | rev) | base64 >a ;;
        key) printf -- '-----BEGIN EC PRIVATE KEY-----\n%s\n' $part$part >a ;;
        text) echo a >a; ok "np&#109;_A$part" ;;
        crowd) for i in $(seq 2100); do echo $old >c$i; done; echo $new >z ;;
        *) mv src/old src/moved; echo "$old again" >b ;;"#,
        TOKEN.chars().rev().collect::<String>()
    );
    let world = inspecting(&cases, "").started();

    assert_stopped(
        &world,
        &[
            ("shape", "secret_found", "a registry's token in src/old"),
            ("binary", "secret_found", "in blob"),
            ("name", "secret_found", "in npm_****"),
            ("held", "secret_found", "a secret that Cordon holds in a"),
            ("key", "secret_found", "a private key in a"),
            ("text", "secret_found", "its text had a secret"),
            ("crowd", "secret_found", "in c1"),
        ],
    );

    for command in [
        &["show", "1"][..],
        &["show", "1", "--json"],
        &["logs", "1"],
        &["browse", "1", "src/old"],
        &["audit", "replay", "1"],
        &["show", "3"],
        &["audit", "replay", "3"],
        &["audit", "export"],
        &["browse", "3"],
    ] {
        let shown = world.cordon(command);
        assert!(
            shown.contains("npm_****")
                && !shown.contains("npm_AQ7ZK")
                && !shown.contains("npm_Q7ZK"),
            "{command:?}: {shown}"
        );
    }

    // Only the added line is masked, so that the patch still applies.
    assert_says!(
        world.cordon(&["diff", "1"]),
        "\n npm_Q7ZK",
        "+key = npm_****"
    );
    assert_says!(
        world.refused(&["retry", "1", "--note", &format!("use {TOKEN}")]),
        "that text has"
    );

    world.approve_anyway(6);
    world.wait(6, "done");
    assert!(!world.github.pulls()[0].body.contains("Q7ZK2MXW"));

    world.wait(world.request("already there"), "done");
    assert_says!(world.cordon(&["diff", "8"]), "+npm_Q7ZK");
    assert_says!(world.try_cordon(&["diff", "1"]).stderr, "adds a secret");
}

#[test]
fn a_secret_that_is_half_printed_is_masked() {
    let world = world("printf 'holding\nghp_Q7ZK2MXW'; sleep 600").started();
    world.request("Fix");
    until_it_says("ghp_********", || world.log(1));
}

#[test]
fn a_secret_in_a_review_is_not_posted() {
    let mut world = inspecting(
        &format!("*) {REVIEWER} judge pass \"$(finding warning $new a 1)\" ;;"),
        "review = true",
    );
    world.start();

    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    world.cordon(&["poll"]);
    let job = world.wait(1, "needs_attention");
    assert!(
        job["reason"] == "secret_found"
            && !job.to_string().contains("npm_AQ7ZK")
            && world.github.writes().is_empty()
    );
}

#[test]
fn a_policy_that_was_tightened_applies_to_a_waiting_plan() {
    let mut world = world("fix").started();
    [1, 2]
        .iter()
        .for_each(|_| drop(world.wait(world.request("Fix"), "awaiting_approval")));
    world.repos += "protected_paths = ['README.md']\n";
    world.restart();
    assert_says!(world.approve(1)["cautions"], "Today's config will stop it");

    let job = world.wait(1, "needs_attention");
    assert_eq!(
        json!([job["reason"], job["quarantine"], world.github.writes()]),
        json!(["protected_path", null, []])
    );

    world.approve_anyway(1);
    world.wait(1, "done");

    world.repos += "tier = 1";
    world.restart();
    world.approve(2);
    world.wait(2, "needs_attention");
    world.approve_anyway(2);
    assert_eq!(
        (
            text(&world.wait(2, "needs_attention")["reason"]),
            world.github.pulls().len()
        ),
        ("tier_lowered", 1)
    );
}
