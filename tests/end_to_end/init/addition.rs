//! Tests how `cordon init` adds a repository to a config that is already there.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::Command,
};

use cordon_testkit::{
    IMAGE, Repo, Terminal, World, assert_says,
    github::{GitHub, TOKEN},
    run,
};
use serde_json::{Value, json};

use super::refusal;
use crate::{gateway::presets::Image, world};

/// Returns a world with a config for `acme/app`, and with `acme/lib` on the same forge. The
/// directory `lib` is a checkout of that repository, with these files.
fn with_a_second_repository(files: &str) -> World {
    let world = world("fix");
    world.write_config();
    world.github.add_repo("acme/lib").commit("touch README.md");

    let origin = format!("{}/acme/lib.git", world.api_url.trim_end_matches('/'));
    let script = format!("git remote add origin {origin}; touch README.md {files}");
    Repo::create(&world.path("lib")).commit(&script);
    world
}

fn init(world: &World, flags: &[&str]) -> Command {
    let mut command = world.shell(r#"cd lib; exec cordon init "$@""#);
    command.args(flags);
    command
}

fn config_text(world: &World) -> String {
    fs::read_to_string(world.path("config.toml")).unwrap()
}

/// Returns the last `[[repo]]` table of the config, as it was written.
fn added(world: &World) -> Value {
    let text = config_text(world);
    let config: toml::Table = text.trim_start_matches('\u{feff}').parse().unwrap();
    json!(config["repo"].as_array().unwrap().last())
}

#[test]
fn a_running_daemon_takes_up_a_second_repository_and_the_old_text_stays() {
    let world = with_a_second_repository("").started();
    let file = world.path("config.toml");
    let old = format!("\u{feff}# Mine.\n{}# No line ending", config_text(&world));
    let old = old.replace('\n', "\r\n");
    fs::write(&file, &old).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o660)).unwrap();

    let said = run(&mut init(&world, &["--yes"]));
    assert_says!(said, "Added acme/lib to", "config.toml reload");

    let new = config_text(&world);
    assert!(new.starts_with(&old), "{new}");
    assert_eq!(new.matches('\n').count(), new.matches("\r\n").count());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o660);
    assert_eq!(added(&world), json!({ "name": "acme/lib" }));

    world.cordon(&["reload"]);
    world.wait(world.request_in("acme/lib", "Fix"), "awaiting_approval");

    for name in ["ACME/lib", "acme/app.git"] {
        let refused = refusal(&mut init(&world, &["--yes", "--repo", name]));
        assert_says!(refused, "already, and is left as it is");
    }
    assert_eq!(config_text(&world), new);
}

#[test]
fn what_differs_goes_under_the_new_repository() {
    let mut world = with_a_second_repository("Cargo.toml");
    world.sandbox += "\nnetwork = 'allowlist'\nallow = ['@pypi']";
    world.write_config();
    let image = Image::with(&world, &[("cargo", "")]);
    let other_forge = GitHub::start("/api/v3");
    other_forge.add_repo("acme/lib").commit("touch README.md");

    // The first forge's token is never tried on another forge.
    let flags = ["--yes", "--checks", "--api-url", &other_forge.api_url];
    assert_says!(refusal(&mut init(&world, &flags)), "has no identity");
    assert!(other_forge.seen("").is_empty());

    let mut command = init(&world, &flags);
    command.args(["--token-env", "OTHER", "--image", &image.0]);
    let said = run(command.env("OTHER", TOKEN));
    assert_says!(
        said,
        "Restart the daemon, in a terminal that also has OTHER"
    );
    assert_eq!(
        added(&world),
        json!({
            "name": "acme/lib",
            "setup": ["cargo", "fetch"],
            "setup_cache": ["Cargo.toml"],
            "verify": ["cargo", "test"],
            "github": { "api_url": other_forge.api_url, "token": { "env": "OTHER" } },
            "sandbox": { "image": image.0, "allow": ["@crates", "@pypi"] },
        })
    );
}

#[test]
fn workers_that_were_given_no_network_get_none_in_the_new_repository() {
    let mut world = with_a_second_repository("go.mod");
    world.sandbox += "\nnetwork = 'none'";
    world.write_config();
    let image = Image::with(&world, &[("go", "")]);

    run(&mut init(
        &world,
        &["--yes", "--checks", "--image", &image.0],
    ));
    assert_eq!(added(&world)["setup_allow"], json!(["@go"]));
    assert_eq!(added(&world)["sandbox"], json!({ "image": image.0 }));
}

#[test]
fn a_new_repository_is_not_taken_out_of_its_microvm() {
    let mut world = with_a_second_repository("");
    world.runtime = None;
    // Without a kernel, the test that `init` makes afterwards starts no guest.
    world.sandbox += "\nexecutor = 'microvm'\naccelerator = 'emulated'\nkernel = '/no/vmlinuz'";
    world.write_config();

    init(&world, &["--yes"]).output().unwrap();
    assert_eq!(added(&world)["name"], "acme/lib");
    assert_eq!(added(&world)["sandbox"]["executor"], json!(null));
}

#[test]
fn an_agent_keeps_its_model_and_needs_an_image_for_each_toolchain() {
    let world = with_a_second_repository("Cargo.toml");
    let image = Image::with(&world, &[("codex", "")]);
    let config = format!(
        "worker.harness = 'codex'\n\
         model = {{ api = 'openai', url = '{}', name = 'm' }}\n\
         sandbox = {{ image = '{}', network = 'allowlist', allow = ['@crates'] }}\n\
         [[repo]]\npath = '{}'\nname = 'lib'\n",
        world.api_url,
        image.0,
        world.repo.path.display()
    );
    fs::write(world.path("config.toml"), &config).unwrap();

    // The stand-in is no model's server, so the doctor's verdict is of no interest here.
    init(&world, &["--yes", "--repo", ".", "--model", "small"])
        .output()
        .unwrap();
    assert_eq!(
        added(&world),
        json!({
            "name": "lib-2",
            "path": world.path("lib"),
            "setup": ["cargo", "fetch"],
            "setup_cache": ["Cargo.toml"],
            "model": { "name": "small" },
        })
    );
    let again = refusal(&mut init(&world, &["--yes", "--repo", "."]));
    assert_says!(again, "has lib-2 already");

    fs::write(world.path("config.toml"), config.replace("@crates", "@go")).unwrap();
    let terminal = Terminal::running(&init(&world, &["--repo", "."]), &world);
    terminal.answer("Choose [1]", "");
    terminal.answer("Use the same agent, codex?", "");
    terminal.shows("library/rust:1");
}

#[test]
fn a_person_is_offered_what_the_config_has() {
    let world = with_a_second_repository("");
    let terminal = Terminal::running(&init(&world, &["--no-labels"]), &world);
    terminal.shows("1. Add a repository to it");
    terminal.answer("Choose [1]", "");
    terminal.answer("/acme/lib]", "");
    terminal.answer("Use the identity that Cordon has", "");
    terminal.answer("Use the same agent", "no");
    terminal.answer("Choose [1]", "5");
    terminal.answer("Its command", "true");
    terminal.answer("Use the same image as acme/app?", "");
    terminal.answer("call a model?", "");
    terminal.shows("ended with 0");

    assert_eq!(
        added(&world),
        json!({ "name": "acme/lib", "worker": { "command": ["true"] } })
    );
}

#[test]
fn a_config_that_cannot_take_the_repository_is_left_as_it_is() {
    let world = with_a_second_repository("");
    let valid = config_text(&world);
    let without_repos = valid.split("[[repo]]").next().unwrap();

    for (config, flags, cause) in [
        (format!("{valid}tier = 9"), &[][..], "is not valid"),
        (
            format!("repo = [{{ name = 'acme/app' }}]\n{without_repos}"),
            &[],
            "as a [[repo]] table",
        ),
        (
            valid.clone(),
            &["--repo", "acme/absent", "--image", &IMAGE],
            "does not work for acme/absent",
        ),
    ] {
        fs::write(world.path("config.toml"), &config).unwrap();
        assert_says!(refusal(init(&world, flags).arg("--yes")), cause);
        assert_eq!(config_text(&world), config);
    }
}
