//! What a pull request says about where it came from.

use cordon_testkit::{assert_says, github::Fault, until_it_says};

use crate::world;

const MODEL: &str = "[model]\napi = 'anthropic'\nurl = 'http://127.0.0.1:1'\nname = 'small-1'";

#[test]
fn it_names_the_harness_the_model_the_proof_and_a_person_even_after_an_edit() {
    let mut world = world("fix");
    world.repos += MODEL;
    world.start();
    world.publish(world.request("Fix"));
    let origin = "The harness was `custom`, and the model was `small-1`. A person approved";
    assert_says!(world.github.pulls()[0].body, origin, "untested");

    world.wait(world.request("Again"), "awaiting_approval");
    world.cordon(&["edit", "2", "--body", "My own words."]);
    world.publish(2);
    assert_says!(world.github.pulls()[1].body, "My own words.", origin);
}

#[test]
fn it_names_a_rule_only_while_the_rules_approval_holds() {
    let mut world = world("hold; fix");
    world.repos += "auto_approve = ['fix']";
    world.start();
    world.until_held(world.request("Fix"));
    world.release(1, 1);
    world.wait(1, "done");
    assert_says!(
        world.github.pulls()[0].body,
        "A rule in Cordon's config approved"
    );

    world.until_held(world.request("Again"));
    world.github.inject(
        "GET /repos/acme/app",
        usize::MAX,
        Fault::status(503, "Down"),
    );
    world.release(2, 1);
    until_it_says("publishing", || world.job(2)["state"].to_string());
    world.stop();
    world.github.clear_faults();
    world.repos = world.repos.replace("auto_approve = ['fix']", "");
    world.start();

    world.publish(2);
    let body = &world.github.pulls()[1].body;
    assert!(
        body.contains("A person approved") && !body.contains("A rule"),
        "{body}"
    );
}
