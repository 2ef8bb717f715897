//! What a preset's agent is told, and how its end is judged. A script stands in for the agent.

use cordon_testkit::{
    World, assert_says,
    github::From,
    model::{ModelServer, Reply},
};
use serde_json::json;

use crate::gateway::{presets::Image, with_model};

const PASS: &str = r#"echo '{"status": "success", "verdict": "pass"}' >$CORDON_RESULT"#;
const ERROR: &str = concat!(
    r#"echo '{"type":"message_end","message":"#,
    r#"{"role":"assistant","stopReason":"error","errorMessage":"prompt too long"}}'"#,
);
const STOP: &str =
    r#"echo '{"type":"message_end","message":{"role":"assistant","stopReason":"stop"}}'"#;

/// Starts a world whose `pi` runs the checkout's `agent.sh`.
fn with_pi() -> (World, ModelServer, Image) {
    let (mut world, server) = with_model("openai", "", "");
    let image = Image::with(&world, &[("pi", ". ./agent.sh")]);
    world.worker = "retry_backoff = '1h'\nattempts = 1".into();
    world.repos += &format!(
        "review = true\nworker.harness = 'pi'\nsandbox.image = '{}'",
        image.0
    );
    (world.started(), server, image)
}

#[test]
fn an_agent_that_writes_a_pass_and_ends_on_an_error_has_failed_whatever_its_status() {
    let (world, server, _image) = with_pi();
    let review = |lines: &[&str]| {
        let script = format!("cat >agent.sh <<'END'\n{}\nEND", lines.join("\n"));
        let github = &world.github;
        github.open_pull("maintainer", From::SameRepository, &script);
        world.cordon(&["poll"]);
    };

    review(&[PASS, ERROR]);
    let job = world.wait(1, "failed");
    assert_eq!(
        job["detail"],
        "the agent ended on an error: prompt too long"
    );
    assert_eq!(json!([job["verdict"], job["plan"]]), json!([null, null]));

    review(&[ERROR, PASS, STOP]);
    assert_eq!(world.wait(2, "awaiting_approval")["verdict"], "pass");

    review(&[PASS, "echo changed >README.md", ERROR]);
    let job = world.wait(3, "needs_attention");
    assert_eq!(job["reason"], "mutation_violation");

    // The gateway saw the provider fail, so this costs no attempt.
    server.queue(Reply::json(503, json!({})));
    let call = r#"wget -qO- --header "Authorization: Bearer $CORDON_MODEL_TOKEN" \
        --post-data '{"model":"m"}' $CORDON_MODEL_URL/v1/chat/completions"#;
    review(&[PASS, call, ERROR]);
    cordon_testkit::until_it_says("provider failed", || world.job(4)["wait"].to_string());
    assert_eq!(world.job(4)["attempts_spent"], 0);
}

#[test]
fn notes_and_templates_that_are_links_are_read_from_the_commit_and_never_from_the_host() {
    let (world, _server, _image) = with_pi();
    let on_the_host = world.path("private.md");
    std::fs::write(&on_the_host, "QUINCE").unwrap();
    let prompt_after = |script: &str| {
        world.repo.commit(script);
        let job = world.request("Fix");
        world.wait(job, "failed");
        world.log(job)
    };

    let prompt = prompt_after(
        "echo cat >agent.sh; mkdir -p docs/real .github
        echo MARMALADE >docs/real/notes.md; ln -s real docs/alias
        ln -s docs/alias/notes.md CLAUDE.md; ln -s ./CLAUDE.md AGENTS.md
        echo CHUTNEY >docs/form.md; ln -s ../docs/form.md .github/pull_request_template.md",
    );
    assert_says!(prompt, "MARMALADE", "CHUTNEY");
    assert!(!prompt.contains("alias"), "{prompt}");

    let prompt = prompt_after(&format!(
        "ln -sf {0} AGENTS.md; rm CLAUDE.md; ln -s CLAUDE.md CLAUDE.md
        ln -sf ../../../../../../../..{0} .github/pull_request_template.md",
        on_the_host.display()
    ));
    assert_says!(prompt, "Please.");
    for absent in [
        "QUINCE",
        "private.md",
        "CLAUDE.md",
        "The repository's notes",
    ] {
        assert!(!prompt.contains(absent), "{prompt}");
    }
}
