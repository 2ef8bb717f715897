//! What a pull request says about where it came from.

use cordon_testkit::{World, assert_says, github::Fault, until_it_says};

use super::digest;
use crate::world;

const MODEL: &str = "[model]\napi = 'anthropic'\nurl = 'http://127.0.0.1:1'\nname = 'small-1'";

const RULE: &str = "auto_approve = ['fix']";

#[test]
fn it_names_the_harness_the_model_the_proof_and_a_person() {
    let mut world = world("fix");
    world.repos += MODEL;
    world.start();
    world.publish(world.request("Fix"));
    let origin = "The harness was `custom`, and the model was `small-1`. A person approved";
    assert_says!(world.github.pulls()[0].body, origin, "untested");
}

#[test]
fn it_names_a_rule_only_while_the_rules_approval_holds() {
    let mut world = world("hold; fix");
    world.repos += RULE;
    world.start();
    world.until_held(world.request("Fix"));
    world.release(1, 1);
    world.wait(1, "done");
    assert_says!(
        world.github.pulls()[0].body,
        "A rule in Cordon's config approved"
    );

    tighten_while_it_publishes(&mut world, 2, "");
    world.publish(2);
    assert_names_a_person(&world.github.pulls()[1].body);
}

#[test]
fn it_names_a_person_who_overrode_an_alarm_that_came_after_the_rules_approval() {
    let mut world = world("hold; fix");
    world.repos += RULE;
    world.start();
    let stricter = format!("{RULE}\nprotected_paths = ['README.md']");
    tighten_while_it_publishes(&mut world, 1, &stricter);

    let job = world.wait(1, "needs_attention");
    world.cordon(&["approve", "1", "--plan", digest(&job), "--override", "Fine"]);
    world.wait(1, "done");
    assert_names_a_person(&world.github.pulls()[0].body);
}

/// Lets the rule approve a new `job`, and puts `settings` in the rule's place before any write.
fn tighten_while_it_publishes(world: &mut World, job: u64, settings: &str) {
    world.until_held(world.request("Again"));
    let down = Fault::status(503, "Down");
    world.github.inject("GET /repos/acme/app", usize::MAX, down);
    world.release(job, 1);
    until_it_says("publishing", || world.job(job)["state"].to_string());

    world.stop();
    world.github.clear_faults();
    world.repos = world.repos.replace(RULE, settings);
    world.start();
}

#[track_caller]
fn assert_names_a_person(body: &str) {
    assert!(
        body.contains("A person approved") && !body.contains("A rule"),
        "{body}"
    );
}
