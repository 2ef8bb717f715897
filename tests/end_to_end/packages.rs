//! The tarball and the .deb, made of the program under test, and a build for another platform.

use std::{fs, process::Command};

use cordon_testkit::{
    World, assert_says,
    manual::{self, guide},
    run,
};

use crate::{CORDON, world};

/// Returns a world with the packages in `target/dist`. It has no `cordon` on its path, except one
/// that a test puts in `~/.local/bin`.
fn with_packages() -> World {
    let world = world("");
    run(Command::new(manual::root().join("scripts/dist"))
        .arg(CORDON)
        .arg(world.path("target/dist"))
        .env("COMPRESSION", "none"));
    world
}

fn installed(world: &World, script: &str) -> String {
    run(world
        .shell(script)
        .env(
            "PATH",
            format!("{}:/usr/bin:/bin", world.path(".local/bin").display()),
        )
        .env_remove("CORDON_CONFIG"))
}

#[test]
fn the_tarball_has_man_pages_and_completions_and_runs_the_demo() {
    let world = with_packages();
    installed(&world, &guide("tarball"));
    assert_says!(installed(&world, &guide("demo")), "has the branch");
    assert_says!(
        installed(
            &world,
            "zcat .local/share/man/man1/cordon-config-check.1.gz"
        ),
        ".TH cordon-config-check 1"
    );

    let complete = "source .local/share/bash-completion/completions/cordon; \
                    COMP_WORDS=(cordon approve --ov); COMP_CWORD=2; _cordon cordon --ov approve; \
                    echo $COMPREPLY";
    assert_eq!(
        installed(&world, &format!("bash -c '{complete}'")),
        "--override"
    );
}

#[test]
fn the_deb_has_a_hardened_unit_and_runs_the_demo() {
    let world = with_packages();
    assert_says!(
        installed(
            &world,
            "dpkg-deb --field target/dist/*.deb; dpkg-deb --contents target/dist/*.deb; \
             dpkg-deb -x target/dist/*.deb .; mv usr .local"
        ),
        "Depends: libc6 (>= ",
        "drwx------ root/root",
        "./usr/lib/sysusers.d/cordon.conf",
        "./usr/share/zsh/vendor-completions/_cordon",
        "./usr/share/fish/vendor_completions.d/cordon.fish",
        "./usr/share/doc/cordon/docs/getting-started.md"
    );
    assert_says!(installed(&world, &guide("demo")), "has the branch");
    assert_eq!(
        installed(
            &world,
            "zcat .local/share/doc/cordon/changelog.gz | dpkg-parsechangelog -l - -S Version"
        ),
        env!("CARGO_PKG_VERSION")
    );

    // The threshold is in tenths of systemd's scale, on which a unit with no hardening has 9.6.
    installed(
        &world,
        "systemd-analyze security --offline=true --threshold=20 \
         ./.local/lib/systemd/system/cordon.service",
    );
    assert_says!(
        fs::read_to_string(world.path(".local/share/doc/cordon/copyright")).unwrap(),
        "\nring v"
    );
}

#[test]
fn a_build_for_another_platform_stops_at_once_and_says_why() {
    let world = world("");
    run(Command::new("rustc")
        .arg("--edition=2024")
        .arg(manual::root().join("daemon/build.rs"))
        .arg("-o")
        .arg(world.path("build")));
    for (system, processor) in [("macos", "aarch64"), ("linux", "riscv64")] {
        let said = run(Command::new(world.path("build"))
            .env("CARGO_CFG_TARGET_OS", system)
            .env("CARGO_CFG_TARGET_ARCH", processor));
        assert_says!(
            said,
            "cargo::error=Cordon runs on Linux",
            format!("{system} on {processor}"),
            "ssh -t"
        );
    }
}
