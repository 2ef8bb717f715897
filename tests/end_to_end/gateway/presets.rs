//! Tests presets and `image build`. Scripts stand in for the agents and for pip.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use cordon_testkit::{IMAGE, Ran, World, assert_says, commit, docker, github::From};
use serde_json::{Value, json};

use super::with_model;
use crate::{step_command, text, world};

const AGENT: &str = r#"echo "${OPENCODE_CONFIG_CONTENT:-$(cat ~/.pi/agent/models.json)}" | tr -d '\n'; echo
ls -A | xargs; git status --short; grep -c MARMALADE
[ $CORDON_KIND = review ] || { echo fixed >>README.md; for name in .opencode .pi; do [ -L $name ] || [ -e $name ] || echo a >$name; done; }
echo '{"status": "success", "verdict": "pass"}' >$CORDON_RESULT"#;

/// An image that is removed when this is dropped.
pub struct Image(pub String);

impl Image {
    /// Makes a copy of the test image with more programs in `/bin`. Each is a name and a shell
    /// script.
    pub fn with(world: &World, programs: &[(&str, &str)]) -> Self {
        let container = docker(&["create", &IMAGE]);
        for (name, script) in programs {
            let file = world.path(name);
            fs::write(&file, format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
            docker(&["cp", file.to_str().unwrap(), &format!("{container}:/bin/")]);
        }

        let image = Self(commit(&container));
        docker(&["rm", "--volumes", &container]);
        image
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        Command::new("docker").args(["rmi", &self.0]).output().ok();
    }
}

/// Runs a fix and a review with a preset, and returns the config that the preset gave its agent.
fn fix_and_review(harness: &str, api: &str, visible: &str) -> Value {
    let (mut world, _server) = with_model(api, "", "");
    let image = Image::with(&world, &[(harness, AGENT)]);
    world.repos += &format!(
        "review = true\nworker.harness = '{harness}'\nsandbox.image = '{}'",
        image.0
    );

    // The repository's own code must not be able to put a masked name back.
    world.repos += &step_command(
        "setup",
        "[ $CORDON_KIND = review ] || [ -L .pi ] || mkdir .pi; [ $CORDON_KIND = review ] || \
         mkdir -p .opencode",
    );
    world.repo.commit(
        "mkdir -p .opencode/plugins; echo a >.opencode/plugins/a.js; echo {} >opencode.json
        ln -s README.md opencode.jsonc; ln -s .opencode .pi; echo MARMALADE >AGENTS.md",
    );
    world.start();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_says!(job["cautions"], "the harness masks it");
    let files = &job["files"];
    assert_eq!(
        (files.as_array().unwrap().len(), text(&files[0]["path"])),
        (1, "README.md")
    );

    let log = world.log(1);
    let (config, rest) = log.split_once('\n').unwrap();
    assert_eq!(rest, format!("{visible}\n1\n"));

    world.github.open_pull(
        "maintainer",
        From::SameRepository,
        "echo b >.opencode/plugins/b.js",
    );
    world.cordon(&["poll"]);
    assert_eq!(world.wait(2, "awaiting_approval")["verdict"], "pass");
    assert!(world.log(2).ends_with(&format!("\n{visible}\n0\n")));

    world.until_clean();
    serde_json::from_str(config).unwrap()
}

#[test]
fn opencode_sees_none_of_the_repositorys_plugins_and_the_commit_keeps_them() {
    let config = fix_and_review("opencode", "openai", ".git .pi AGENTS.md README.md");
    let provider = &config["provider"]["cordon"];
    assert_eq!(
        json!([provider["npm"], provider["options"]["baseURL"]]),
        json!(["@ai-sdk/openai-compatible", "http://127.0.0.1:8787/v1"])
    );
}

#[test]
fn pi_sees_none_of_the_repositorys_settings() {
    let config = fix_and_review(
        "pi",
        "anthropic",
        ".git .opencode AGENTS.md README.md opencode.json opencode.jsonc",
    );
    let provider = json!({
        "api": "anthropic-messages",
        "baseUrl": "http://127.0.0.1:8787",
        "apiKey": "$CORDON_MODEL_TOKEN",
        "models": [{ "id": "m", "contextWindow": 128_000, "maxTokens": 16_384 }],
    });
    assert_eq!(config["providers"]["cordon"], provider);
}

#[test]
fn image_build_adds_the_agent_and_nothing_of_how_it_was_fetched() {
    let mut world = world("");
    let password = format!("hunter2-{}", std::process::id());
    world.environment.push((
        "PIP_INDEX_URL".into(),
        format!("https://user:{password}@index.invalid"),
    ));
    let pip = "mkdir -p codex_cli_bin/bin; touch /left-behind; [ -n \"$PIP_INDEX_URL\" ]
        printf '#!/bin/sh\\necho from %s' \"$8\" >codex_cli_bin/bin/codex; \
            chmod +x codex_cli_bin/bin/codex";
    let base = Image::with(&world, &[("pip3", &format!("set -e; {pip}")), ("bash", "")]);
    let built = Image(world.cordon(&["image", "build", "--harness", "codex", "--from", &base.0]));
    assert_says!(
        docker(&["inspect", "--format", "{{.RepoTags}}", &built.0]),
        "cordon-codex:"
    );

    let script = "codex; ls /left-behind 2>/dev/null; env";
    let seen = docker(&[
        "run",
        "--rm",
        "--network=none",
        "--entrypoint=sh",
        &built.0,
        "-c",
        script,
    ]);
    assert!(
        seen.starts_with("from openai-codex-cli-bin==") && !seen.contains("left-behind"),
        "{seen}"
    );

    let refusal = world.refused(&["image", "build", "--harness", "codex", "--from", &IMAGE]);
    assert_says!(refusal, "The image has no pip3", "the build failed");

    // Podman keeps a build step's arguments only in the image's history.
    let commands = "all=$(docker images --all --quiet); docker inspect $all
        [ -z \"$CORDON_TEST_ENGINE\" ] || echo $all | xargs -n 1 docker history --no-trunc";
    assert!(
        !Ran::of(Command::new("sh").args(["-c", commands]))
            .stdout
            .contains(&password)
    );
}
