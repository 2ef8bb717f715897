//! Tests what a build adds to an image besides the agent. Scripts stand in for the image's tools.

use std::fs;

use cordon_testkit::{World, assert_says, docker};

use super::{config, home, init};
use crate::{gateway::presets::Image, world};

/// Stands in for pip, and leaves a Codex that does nothing.
const PIP: &str = "mkdir -p codex_cli_bin/bin; echo '#!/bin/sh' >codex_cli_bin/bin/codex
    chmod +x codex_cli_bin/bin/codex";

fn base_with(world: &World, program: &str, script: &str) -> Image {
    Image::with(world, &[("pip3", PIP), ("bash", ""), (program, script)])
}

fn output_in(image: &Image, script: &str) -> String {
    let options = ["run", "--rm", "--network=none", "--entrypoint=sh"];
    docker(&[&options[..], &[&image.0, "-c", script]].concat())
}

#[test]
fn a_toolchains_image_gets_ripgrep_and_fd() {
    let world = world("");
    let apt = r#"for package in "$@"; do
        case $package in ripgrep) name=rg ;; fd-find) name=fdfind ;; *) continue ;; esac
        printf '#!/bin/sh\necho %s' $package >/bin/$name; chmod +x /bin/$name
    done"#;
    let base = base_with(&world, "apt-get", apt);

    let built = Image(world.cordon(&["image", "build", "--harness", "codex", "--from", &base.0]));
    assert_eq!(output_in(&built, "rg; fd"), "ripgrep\nfd-find");
}

#[test]
fn the_rust_toolchain_that_a_project_names_is_installed_in_the_image() {
    let world = home("Cargo.toml");
    let toolchain = "[toolchain]\nchannel = '1.80.0'";
    fs::write(world.path("app/rust-toolchain.toml"), toolchain).unwrap();
    let base = base_with(&world, "cargo", "cp rust-toolchain /installed");
    let recipe = ["--harness", "codex", "--from", &base.0];

    // The stand-in is no model's server, so the doctor's verdict is of no interest here.
    let answers = ["--yes", "--repo", ".", "--model", "m", "--model-url"];
    let mut command = init(&world, &answers);
    command.arg(&world.api_url).args(recipe).output().unwrap();
    let by_init = Image(config(&world)["sandbox"]["image"].as_str().unwrap().into());
    assert_eq!(output_in(&by_init, "cat /installed"), toolchain);

    fs::write(world.path("rust-toolchain"), "nightly").unwrap();
    let build = ["image", "build", "--rust-toolchain", "rust-toolchain"];
    let by_hand = Image(world.cordon(&[&build[..], &recipe].concat()));
    assert_says!(output_in(&by_hand, "cat /installed"), "nightly");
}
