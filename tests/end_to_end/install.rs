//! Follows the getting-started page as a new user would. `make test-install` runs these tests.

use std::{env, fs, path::Path, process::Command, time::Instant};

use cordon_testkit::{
    Gitea, IMAGE, Machine, Ran, Terminal, assert_says,
    manual::{self, approval, guide},
    run, until,
};
use serde_json::json;

use crate::{init::WORKER, world};

#[test]
#[ignore = "needs root, systemd-nspawn and Gitea: make test-install"]
fn from_the_deb_to_an_approved_pull_request() {
    let gitea = Gitea::start();
    let machine = Machine::boot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("debian"));
    let operator = |script: &str| run(&mut machine.shell(script));
    for file in fs::read_dir(manual::root().join("target/dist"))
        .unwrap()
        .map(Result::unwrap)
    {
        machine.copy(
            &file.path(),
            &format!("srv/target/dist/{}", file.file_name().display()),
        );
    }

    gitea.call(
        "acme",
        &format!(
            "DELETE labels/{}",
            gitea
                .get("labels")
                .as_array()
                .unwrap()
                .iter()
                .find(|label| label["name"] == "cordon:fix")
                .unwrap()["id"]
        ),
        ().into(),
    );
    operator(&format!("git clone -q {}/acme/app.git", gitea.origin));

    let start = Instant::now();
    assert_says!(
        operator(&format!("cd /srv; {}", guide("deb"))),
        "sudo cordon init --system"
    );

    let world = world("");
    let terminal = Terminal::running(
        &machine.shell(&format!("cd app; {}", guide("service"))),
        &world,
    );
    terminal.answer("/acme/app]", "");
    terminal.answer("Paste the token", &gitea.token);
    terminal.answer("Choose [1]", "5");
    terminal.answer("Its command", WORKER);
    terminal.answer("The image that has it", &IMAGE);
    terminal.answer("call a model?", "");
    terminal.answer("as good as root", "");
    terminal.answer("without sudo?", "");
    terminal.answer("Create cordon:fix and cordon:investigate", "");
    terminal.shows("ended with 0");
    gitea.call("acme", "POST issues", json!({ "title": "Paint it" }));
    gitea.call(
        "acme",
        "POST issues/1/labels",
        json!({ "labels": ["cordon:fix"] }),
    );

    assert_says!(
        operator(&approval()),
        "+fixed",
        format!("pull request {}/acme/app/pulls/2", gitea.origin)
    );

    println!(
        "From `apt install` to the pull request: {:.1?}",
        start.elapsed()
    );

    assert_says!(operator("cordon audit replay 1"), "operator");
    assert_says!(
        operator(
            "grep -E 'CapBnd|NoNewPrivs' /proc/$(systemctl show -P MainPID cordon)/status; \
             ps -o user= -C cordon"
        ),
        "0000000000000000",
        "NoNewPrivs:\t1",
        "cordon"
    );

    for user in ["operator", "cordon"] {
        let read = format!("sudo -u {user} cat /etc/cordon/credentials/forge-token");
        assert_says!(
            Ran::of(&mut machine.shell(&read)).stderr,
            "Permission denied"
        );
    }

    assert_says!(
        Ran::of(&mut machine.shell("sudo -u nobody cordon status")).stderr,
        "`operators` and `viewers`"
    );

    // The engine is outside the machine, and shares only this directory with it.
    assert_says!(
        operator("sudo TMPDIR=/var/lib/cordon cordon demo --headless; man cordon-init"),
        "has the branch",
        "Write a config"
    );

    // The SSH server talks over a pipe, so it opens no port.
    operator(
        "ssh-keygen -q -t ed25519 -N '' -f key; mkdir -m 700 .ssh; \
         cp key.pub .ssh/authorized_keys; sudo mkdir -p /run/sshd
        printf 'ProxyCommand sudo /usr/sbin/sshd -i\nIdentityFile ~/key\n\
            StrictHostKeyChecking no\n' >.ssh/config",
    );
    assert_says!(
        operator(&format!(
            "({}\n) >laptop.txt 2>&1; cat laptop.txt",
            guide("laptop")
        )),
        "acme/app (gitea"
    );

    machine.copy(
        env::var("CORDON_GRPCURL").unwrap().as_ref(),
        "usr/local/bin/grpcurl",
    );
    assert_says!(operator(&guide("grpcurl")), "rpc Approve", "Paint it");

    let pid = || operator("systemctl show -P MainPID cordon");
    let before = pid();
    operator("sudo systemctl reload cordon; sudo dpkg -i /srv/target/dist/*.deb");
    until(|| ![&*before, "0"].contains(&&*pid()));
    assert_says!(
        operator("cordon jobs; sudo cordon audit export"),
        "published",
        "config_reloaded"
    );

    operator(
        "sudo apt purge -y cordon; test -z \"$(pgrep -x cordon)\"; test ! -e /etc/cordon; \
         sudo ls /var/lib/cordon/db/cordon.db",
    );
}

#[test]
#[ignore = "builds the last commit anew: make test-install"]
fn cargo_installs_it_from_a_url_and_it_runs_the_demo() {
    let world = world("");
    let mut install = Command::new("sh");
    install
        .args(["-ec", &guide("cargo")])
        .current_dir(manual::root());
    run(install
        .env("CARGO_INSTALL_ROOT", world.path("root"))
        .env("CARGO_TARGET_DIR", manual::root().join("target")));
    let path = format!("{}:/usr/bin:/bin", world.path("root/bin").display());
    assert_says!(
        run(world.shell(&guide("demo")).env("PATH", path)),
        "has the branch"
    );
}
