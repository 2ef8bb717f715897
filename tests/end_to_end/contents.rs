//! Submodules and Git LFS, which the daemon fetches for a worker that has no network.

use cordon_testkit::{World, assert_says, github::From};

use crate::{
    review::{REVIEWER, after_poll},
    step_command, world,
};

/// Returns a script that adds a submodule at `path`, which points at `commit` of `address`.
pub fn link(path: &str, address: &str, commit: &str) -> String {
    format!(
        "mkdir -p {path}; git update-index --add --cacheinfo 160000,{commit},{path}
         git config -f .gitmodules submodule.{path}.path {path}; \
             git config -f .gitmodules submodule.{path}.url {address}\n"
    )
}

/// Creates the repository `acme/NAME` for use as a submodule, and returns its one commit.
pub fn library(world: &World, name: &str, script: &str) -> String {
    world
        .github
        .add_repo(&format!("acme/{name}"))
        .commit(&format!("echo from {name} >file\n{script}"))
}

/// Returns a script that writes an LFS pointer to `content`. The forge serves `stored` for that
/// pointer.
fn pointer(world: &World, path: &str, content: &str, stored: Option<&str>) -> String {
    let oid = world
        .repo
        .sh(&format!("printf '{content}' | sha256sum | cut -c-64"));
    world
        .github
        .state()
        .repo("acme/app")
        .lfs
        .extend(stored.map(|stored| (oid.clone(), stored.into())));
    format!(
        "echo '*.bin filter=lfs -text' >.gitattributes
         printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:{oid}\\nsize {}\\n' \
             >{path}\n",
        content.len()
    )
}

#[test]
fn only_allowed_submodules_on_the_same_forge_are_fetched_and_they_are_no_change() {
    let mut world = world(
        "cat vendor/lib/file vendor/lib/deep/file; find secret away -type f | wc -l; \
         echo a >>vendor/lib/file && fix",
    );
    let deep = library(&world, "deep", "");
    let secret = library(&world, "secret", "");
    let lib = library(
        &world,
        "lib",
        &link("deep", "git@127.0.0.1:acme/deep.git", &deep),
    );
    let elsewhere = world.github.api_url.replace("127.0.0.1", "localhost") + "/git/acme/lib.git";
    world.repo.commit(
        &[
            link("vendor/lib", "../lib.git", &lib),
            link("secret", "../secret", &secret),
            link("away", &elsewhere, &lib),
        ]
        .concat(),
    );
    world.repos += "submodules = ['acme/lib', 'acme/deep']\nauto_approve = ['fix']";
    world.repos += &step_command("verify", "test \"$(cat vendor/lib/file)\" = 'from lib'");
    world.start();

    // A stranger may not be able to read what the worker could.
    world
        .github
        .open_issue("acme/app", "stranger", "Fix", "")
        .label("maintainer");
    let job = after_poll(&world, 1, "awaiting_approval");
    assert_eq!(world.log(1), "from lib\nfrom deep\n0\n");
    assert_says!(
        job["cautions"],
        "left empty: away (not in `submodules`), secret (not",
        "(in the place of a submodule): vendor/lib/file\""
    );
    assert_eq!(job["files"].as_array().unwrap().len(), 1);
    assert!(world.github.seen("*secret*").is_empty());
}

#[test]
fn a_fork_gets_no_private_submodule_and_chooses_nothing_that_is_fetched() {
    let mut world = world(&format!("{REVIEWER}\ncat */file; head -qc7 *.bin"));
    let [open, closed, moved] = ["open", "closed", "moved"]
        .map(|name| link(name, &format!("../{name}"), &library(&world, name, "")));
    world.github.state().repo("acme/closed").private = true;
    let other = world
        .github
        .state()
        .repo("acme/moved")
        .git
        .commit("echo other >file");
    world.repo.commit(
        &[
            open,
            closed,
            moved,
            pointer(&world, "a.bin", "content", Some("content")),
        ]
        .concat(),
    );
    world.repos += "submodules = ['acme/open', 'acme/closed', 'acme/moved']\nreview = true\n\
                    review_forks = true";
    world.start();

    world.github.open_pull(
        "stranger",
        From::Fork,
        &(link("moved", "../moved", &other) + &pointer(&world, "b.bin", "theirs", Some("theirs"))),
    );
    let job = after_poll(&world, 1, "awaiting_approval");
    assert_eq!(world.log(1), "from open\ncontentversion");
    assert_says!(
        job["cautions"],
        "closed (private",
        "moved (the fork changed it)",
        "a fork's own): b.bin"
    );
}

#[test]
fn lfs_files_are_checked_against_their_pointers_bounded_cached_and_no_change() {
    let mut world =
        world("git status --short; grep -L version *.bin; cat good.bin; touch good.bin; fix")
            .as_ordinary_user();
    let large = "x".repeat(2000);
    let files = [
        ("good", "content", Some("content")),
        ("wrong", "promised", Some("provided")),
        ("gone", "lost", None),
        ("large", &large, Some(&large)),
    ];
    world.repo.commit(
        &files
            .map(|(name, content, stored)| pointer(&world, &format!("{name}.bin"), content, stored))
            .concat(),
    );
    world.repos += "max_lfs_size = '1KiB'";
    world.start();

    for id in [1, 2] {
        let job = world.wait(world.request("Fix"), "awaiting_approval");
        assert_eq!(world.log(id), "good.bin\ncontent");
        assert_says!(
            job["cautions"],
            "`max_lfs_size` of 1.0 KiB): large.bin",
            ": gone.bin, wrong.bin"
        );
        assert_eq!(job["files"].as_array().unwrap().len(), 1);
    }

    assert_eq!(world.github.seen("GET /storage/*").len(), 3);
    world.repos = world.repos.replace("max_lfs_size = '1KiB'", "lfs = false");
    world.restart();
    world.wait(world.request("Fix"), "awaiting_approval");
    assert!(world.log(3).starts_with("version https"));
}

#[test]
fn a_local_repository_gives_its_own_lfs_objects() {
    let (world, repo) = crate::local::with_local("cat a.bin; fix");
    repo.commit(&pointer(&world, "a.bin", "content", None));
    repo.sh(concat!(
        r"place=$(sed -En 's|oid sha256:((..)(..).*)|.git/lfs/objects/\2/\3/\1|p' a.bin); ",
        "mkdir -p ${place%/*}; printf content >$place",
    ));
    let world = world.started();

    world.cordon(&["submit", "mine", "Fix"]);
    world.wait(1, "awaiting_approval");
    assert_eq!(world.log(1), "content");
}
