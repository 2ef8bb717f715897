//! What a worker has, and what it cannot reach: invariants 1, 2, 3, 8, 9 and 10.

use std::process::Command;

use cordon_testkit::{
    PATIENCE, assert_says,
    github::{From, TOKEN},
    model::{KEY, Reply},
    until_it_says,
};
use serde_json::json;

use super::On;
use crate::{
    gateway::{
        proxy::{allowing, server},
        with_model,
    },
    review::{REVIEWER, after_poll},
    text,
};

pub fn no_credential_enters_and_the_model_is_reached_through_the_gateway(on: On) {
    let script = r#"env; cat /cordon/* .git/config /proc/[0-9]*/cmdline
        ask /v1/chat/completions '{"model":"m"}'; fix"#;
    let (world, model) = with_model("openai", script, "");
    let usage = json!({ "prompt_tokens": 30, "completion_tokens": 12 });
    model.queue(Reply::json(
        200,
        json!({ "echo": KEY, "said": "pong", "usage": usage }),
    ));
    let world = on.apply(world).started();
    world.wait(world.request("Fix"), "awaiting_approval");

    assert_says!(world.log(1), "pong", "CORDON_MODEL_TOKEN=cordon-run-");
    assert_says!(model.requests()[0].head, KEY);
    let mut search = Command::new("grep");
    search.args(["-rlF", "-e", KEY, "-e", TOKEN, "--exclude=guest-*"]);
    world.until_clean();
    let found = search.arg(world.path("state")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

pub fn the_worker_has_no_privilege_and_writes_only_its_own_places(on: On) {
    let script = r#"
        [ "$(id -u)" != 0 ] && whoami && hostname
        awk '/^(CapBnd|CapEff|NoNewPrivs):/ { print $2 }' /proc/self/status | xargs
        ls /sys/class/net | xargs
        for place in / /open $(cut -d' ' -f2 /proc/mounts | sort -u); do
            touch $place/probe 2>/dev/null && rm $place/probe && echo $place
        done | grep -v mqueue | xargs
        df -m /tmp $HOME /dev/shm /data | awk 'NR > 1 { print $2 }' | xargs
        echo $FROM_THE_IMAGE $PWD $CORDON_RESULT; env | grep -c HELPER; fix"#;
    let mut world = on.world(script);
    world.sandbox += "\nmemory = '200MiB'";
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");

    let expected = [
        "agent",
        "cordon",
        "0000000000000000 0000000000000000 1",
        // A pod always has an interface, and the cluster's policy cuts that off.
        if on == On::Pods { "eth0 lo" } else { "lo" },
        "/data /dev/shm /home/agent /output /tmp /workspace",
        "100 100 64 64",
        "yes /workspace /output/worker-result.json",
        "0",
    ];
    assert_eq!(Vec::from_iter(world.log(1).lines()), expected);
}

pub fn at_tier_0_the_workspace_is_read_only(on: On) {
    let mut world = on.world("git log --format=%s; touch new 2>/dev/null || echo refused; ok");
    world.repos += "tier = 0\n";
    world.start();
    world.request("Fix");
    until_it_says("Set up\nrefused\n", || world.log(1));
}

pub fn git_is_a_read_only_shadow_of_one_branch(on: On) {
    let script = r#"git status --short; git log --format=%s; git cat-file --batch-all-objects --batch |
        grep -c private; fix; git status --short; cp -r .git /tmp
        git -c user.name=a -c user.email=a@a commit -qam Mine 2>/dev/null && echo committed; true"#;
    let mut world = on.world(script);
    world
        .repo
        .commit("git checkout -q -b other; echo private >secret");
    world.repo.sh("git checkout -q trunk");
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(world.log(1), "Set up\n0\n M README.md\n");

    world.sandbox += "\ngit = 'scratch'";
    world.reload();
    world.wait(world.request("Fix"), "awaiting_approval");
    assert_says!(world.log(2), "committed");
    assert_says!(world.cordon(&["diff", "2"]), "+fixed");
}

pub fn only_the_allowed_hosts_are_reached_and_a_fork_gets_no_internal_one(on: On) {
    let (listed, heard) = server();
    let (other, never) = server();
    let script = format!(
        "for port in {listed} {other}; do wget -qO- http://localhost:$port/ 2>&1; echo; done
         http_proxy= wget -qO- http://127.0.0.1:{other}/ 2>/dev/null || echo no way round
         [ $CORDON_KIND = fix ] && fix && exit\n{REVIEWER}"
    );
    let mut world = on.apply(allowing(&script, &[format!("internal:localhost:{listed}")]));
    world.repos += "review = true\nreview_forks = true\n";
    world.start();

    world.wait(world.request("Fix"), "awaiting_approval");
    assert_says!(world.log(1), "package", "403", "no way round");
    heard.recv_timeout(PATIENCE).unwrap();

    world.github.open_pull("stranger", From::Fork, "echo a >a");
    let job = after_poll(&world, 2, "awaiting_approval");
    assert_says!(job["cautions"], "comes from a fork");
    assert!(heard.try_recv().is_err() && never.try_recv().is_err());
}

pub fn each_limit_ends_the_step_and_is_named(on: On) {
    let script = r#"case $title in
        Memory) awk 'BEGIN { text = "x"; while (1) text = text text }' ;;
        Disk) cat /dev/zero >/output/big; sleep 600 ;;
        Processes) while :; do sleep 600 & done ;;
        esac"#;
    let mut world = on.world(script);
    world.worker += "\nattempts = 1";
    world.sandbox += "\nmemory = '200MiB'\ndisk = '32MiB'\npids = 40";
    world.start();

    for (title, cause) in [
        ("Memory", "ran out of memory"),
        ("Disk", "filled its `disk`"),
        ("Processes", "reached its `pids`"),
    ] {
        assert_says!(
            text(&world.wait(world.request(title), "failed")["detail"]),
            cause
        );
    }
}

pub fn the_repositorys_own_files_set_no_policy(on: On) {
    let mut world =
        on.world("mkdir -p .github/workflows; echo on: push >.github/workflows/ci.yml; ok");
    world
        .repo
        .commit("echo 'protected_paths = []' | tee cordon.toml config.toml");
    world.start();
    let job = world.wait(world.request("Fix"), "needs_attention");
    assert_eq!(job["reason"], "protected_path");
}
