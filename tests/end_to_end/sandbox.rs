//! What a worker can see and do, as it reports from inside.

use std::{collections::HashMap, os::unix::fs::MetadataExt, process::Command};

use cordon_testkit::{EngineKind, EngineProxy, World, assert_says, docker, run, until_it_says};

use crate::{as_root, world};

const PROBE: &str = r#"
say() { printf '%s=%s\n' "$1" "$(eval "$2" 2>&1 | xargs)"; }
status() { awk -v key="$1:" '$1 == key { print $2 }' /proc/self/status; }
cgroup() { cat "/sys/fs/cgroup/$1" 2>/dev/null || cut -d' ' -f1 "/sys/fs/cgroup/$2"; }
works() { "$@" >/dev/null 2>&1 && echo yes || echo no; }
say uid 'id -u'
say capabilities 'status CapBnd; status CapEff'
say no_new_privileges 'status NoNewPrivs'
say seccomp 'status Seccomp'
say only_the_helpers_filter 'works [ "$(status Seccomp_filters)" = 1 ]'
say first_process 'tr "\0" "\n" </proc/1/cmdline | head -n 1'
say first_process_readable 'works cat /proc/1/environ'
say first_process_memory 'works sh -c ": </proc/1/mem"'
say gvisor 'dmesg 2>/dev/null | grep -c "Starting gVisor"'
say core_dumps 'ulimit -Hc'
say interfaces 'ls /sys/class/net'
say localhost 'grep -c localhost /etc/hosts'
say sockets 'find / -type s ! -path "/proc/*" 2>/dev/null'
say environment 'env | cut -d= -f1 | grep -vxE "PWD|SHLVL|_" | sort'
say contract 'echo $PWD $CORDON_KIND $CORDON_PROMPT $CORDON_JOB $CORDON_RESULT'
say memory 'cgroup memory/memory.limit_in_bytes memory.max'
say pids 'cgroup pids/pids.max pids.max'
say cpu 'cgroup cpu/cpu.cfs_quota_us cpu.max'
say writable 'for place in /open $(cut -d" " -f2 /proc/mounts | sort -u); do
    if [ -d $place ]; then touch $place/probe 2>/dev/null && rm $place/probe && echo $place
    elif [ -f $place ]; then (: >>$place) 2>/dev/null && case $place in /proc/*) ;; *) echo $place ;; esac; fi
done'
say in_memory 'for place in /data /dev/shm /tmp $HOME; do stat -f -c %T $place; df -m $place | awk "NR > 1 { print \$2 }"; done'
say git_status 'git status --short; echo more >>README.md; git status --short; git diff --numstat'
say git_log 'git log --format=%s; git blame -s README.md | wc -l'
say git_refs 'git for-each-ref --format="%(refname)"; git remote'
say git_objects 'git cat-file --batch-all-objects --batch | grep -c "other branch"'
say git_writes 'works git add -A; works git -c user.name=a -c user.email=a@a commit -am a; works git push; works mv .git gone'
kill -STOP 1; kill -TERM 1
hold
ok
"#;

/// Returns the worker's findings that differ on this engine from those on Docker with runc.
fn peculiar(engine: EngineKind) -> &'static [(&'static str, &'static str)] {
    match engine {
        EngineKind::Docker => &[],
        EngineKind::Podman | EngineKind::RootlessPodman => &[(
            "environment",
            "CORDON_JOB CORDON_KIND CORDON_PROMPT CORDON_RESULT FROM_THE_IMAGE HOME HOSTNAME \
             LOGNAME PATH TERM USER container",
        )],
        // gVisor does not report no-new-privileges, and lets the worker read the helper's
        // environment.
        EngineKind::Gvisor => &[
            ("gvisor", "1"),
            ("no_new_privileges", ""),
            ("first_process_readable", "yes"),
            ("pids", "777"),
            (
                "writable",
                "/data /dev/shm /home/agent /output /tmp /workspace",
            ),
        ],
    }
}

/// Reads a container's limits from the host's cgroups, since gVisor shows no cgroups inside.
fn limits_on_the_host(container: &str) -> String {
    let script = r#"limit() {
        path=$(awk -F: -v name="$2" '$2 ~ "(^|,)" name "(,|$)" { print $3 }' /proc/$pid/cgroup)
        [ -n "$path" ] && file=$2$path/$3 || file=$(sed -n 's/^0:://p' /proc/$pid/cgroup)/$4
        echo "$1=$(cut -d' ' -f1 "/sys/fs/cgroup/$file")"
    }
    limit memory memory memory.limit_in_bytes memory.max
    limit pids pids pids.max pids.max
    limit cpu cpu cpu.cfs_quota_us cpu.max"#;
    let pid = docker(&["inspect", "--format", "{{.State.Pid}}", container]);
    run(Command::new("sh").args(["-c", script]).env("pid", pid))
}

fn probe(mut world: World) -> String {
    let engine = EngineKind::current();
    let gvisor = engine == EngineKind::Gvisor;
    world
        .repo
        .commit("git checkout -q -b private; echo other branch >secret");
    world
        .repo
        .sh("git checkout -q trunk; git commit -q --allow-empty -m Second");

    // The mirror gets the private branch too, as it would after a change of default branch.
    world.sandbox += &format!(
        "\ncpus = 0.5\nmemory = '200MiB'\npids = {}",
        if gvisor { 777 } else { 77 }
    );
    if !gvisor {
        // Under gVisor this signal ends the sandbox, which another test covers.
        world.script.insert_str(0, "kill -KILL 1");
    }
    world.start();

    world.cordon(&["pause"]);
    world.repo.sh("git checkout -q private");
    world.cordon(&["discard", &world.request("On the other branch").to_string()]);
    world.repo.sh("git checkout -q trunk");
    let id = world.request("Probe");
    world.cordon(&["resume"]);
    world.until_held(id);

    let mut log = world.log(id);
    if gvisor {
        log += &limits_on_the_host(&world.containers()[0]);
    }
    let seen: HashMap<_, _> = log
        .lines()
        .filter_map(|line| line.split_once('='))
        .collect();
    for (name, expected) in [
        ("capabilities", "0000000000000000 0000000000000000"),
        ("no_new_privileges", "1"),
        ("seccomp", "2"),
        ("only_the_helpers_filter", "no"),
        ("first_process", "/.cordon/helper"),
        ("first_process_readable", "no"),
        ("first_process_memory", "no"),
        ("gvisor", "0"),
        ("core_dumps", "0"),
        ("interfaces", "lo"),
        ("localhost", "2"),
        ("sockets", ""),
        (
            "environment",
            "CORDON_JOB CORDON_KIND CORDON_PROMPT CORDON_RESULT FROM_THE_IMAGE HOME HOSTNAME \
             LOGNAME PATH USER",
        ),
        (
            "contract",
            "/workspace fix /cordon/worker-prompt.md /cordon/job.json /output/worker-result.json",
        ),
        ("memory", "209715200"),
        ("pids", "77"),
        ("cpu", "50000"),
        (
            "writable",
            "/data /dev/mqueue /dev/shm /home/agent /output /tmp /workspace",
        ),
        ("in_memory", "tmpfs 64 tmpfs 64 tmpfs 100 tmpfs 100"),
        ("git_status", "M README.md 1 0 README.md"),
        ("git_log", "Second Set up 2"),
        (
            "git_refs",
            "refs/heads/trunk refs/remotes/origin/HEAD refs/remotes/origin/trunk origin",
        ),
        ("git_objects", "0"),
        ("git_writes", "no no no no"),
    ] {
        let expected = peculiar(engine)
            .iter()
            .find(|(key, _)| *key == name)
            .map_or(expected, |(_, value)| value);
        assert_eq!(seen.get(name), Some(&expected), "{name}\n{log}");
    }

    let format = "{{.Config.Healthcheck.Test}} {{.HostConfig.MemorySwap}} \
                  {{.HostConfig.ReadonlyRootfs}}{{range .Mounts}}{{if .RW}} \
                  {{.Type}}{{end}}{{end}}";
    assert_eq!(
        docker(&["inspect", "--format", format, &world.containers()[0]]),
        "[NONE] 209715200 true bind bind"
    );

    let shadow = world.path("state/work/2-1/workspace/.git");
    assert_eq!(
        world.repo.sh(&format!(
            "find {} -type f -links +1 -o -name alternates",
            shadow.display()
        )),
        ""
    );
    assert_eq!(
        world.path("state/work").metadata().unwrap().mode() & 0o777,
        0o700
    );

    world.release(id, 1);
    world.wait(id, "awaiting_approval");
    seen["uid"].into()
}

#[test]
fn the_probe_under_a_root_daemon() {
    if as_root("the sandbox of a daemon that is root") {
        assert_eq!(probe(world(PROBE)), "65532");
    }
}

#[test]
fn the_probe_under_an_ordinary_users_daemon() {
    assert_ne!(probe(world(PROBE).as_ordinary_user()), "0");
}

#[test]
fn a_control_that_the_engine_drops_keeps_the_worker_from_starting() {
    let mut world = world("echo started; fix");
    let engine = EngineProxy::start(&world.path("engine.sock"));
    world.sandbox += &format!("\nengine = 'unix://{}'", engine.socket.display());

    // Podman takes no runtime from a request, so there is none for it to drop.
    let podman = EngineKind::current() == EngineKind::Podman;
    world.runtime = world.runtime.or(Some(if podman {
        "runc"
    } else {
        cordon_testkit::STRONG_RUNTIME
    }));
    world.start();

    let runtime = (!podman).then_some(("Runtime", "the runtime"));
    for (field, control) in runtime.into_iter().chain([
        ("PidsLimit", "the process limit"),
        ("NanoCpus", "the CPU limit"),
        ("MemorySwap", "the swap limit"),
        ("ReadonlyRootfs", "the read-only root"),
        ("CapDrop", "dropped capabilities"),
        ("SecurityOpt", "no-new-privileges"),
        ("User", "the user"),
        ("NetworkMode", "the network mode"),
        ("ReadOnly", "the mounts"),
        ("Tmpfs", "the tmpfs sizes, the mounts"),
    ]) {
        engine.drop_field(Some(field));
        let id = world.request(field);
        until_it_says(&format!("did not apply: {control}."), || {
            world.job(id)["wait"].to_string()
        });
        world.cordon(&["kill", &id.to_string()]);
        assert_eq!(world.log(id), "");
        world.until_clean();
    }
}

#[test]
fn unrestricted_is_a_bridge_of_the_runs_own_and_a_stranger_gets_less_there() {
    let mut world = world("ls /sys/class/net | xargs; hold; fix");
    world.sandbox += "\nnetwork = 'unrestricted'";
    world.repos += "auto_approve = ['fix']";
    world.start();

    if EngineKind::current() == EngineKind::Gvisor {
        return assert_says!(world.cordon(&["status"]), "gVisor has no network to give");
    }

    world
        .github
        .open_issue("acme/app", "stranger", "Theirs", "")
        .label("maintainer");
    world.until_held(world.request("Ours"));
    world.until_held(1);
    assert_says!(world.log(1), "eth0 lo");

    let networks = world.networks();
    let members = |network: &String| {
        docker(&[
            "network",
            "inspect",
            "--format",
            "{{.Driver}} {{len .Containers}}",
            network,
        ])
    };
    assert_eq!(
        networks.iter().map(members).collect::<Vec<_>>(),
        ["bridge 1", "bridge 1"]
    );

    world.release(1, 1);
    world.release(2, 1);
    assert_says!(
        world.wait(1, "awaiting_approval")["cautions"],
        "could reach any network"
    );

    world.wait(2, "done");
    world.until_clean();
}

#[test]
fn a_strangers_job_with_no_network_can_be_auto_approved() {
    let mut world = world("fix");
    world.repos += "auto_approve = ['fix']";
    world
        .github
        .open_issue("acme/app", "stranger", "Theirs", "")
        .label("maintainer");
    world.start();
    world.wait(1, "done");
}

#[test]
fn shared_memory_grows_with_memory() {
    let fill = "dd if=/dev/zero of=/dev/shm/frames bs=1M count=200 2>/dev/null";
    let mut world = world(&format!("{fill} && echo it fits; ok"));
    world.sandbox += "\nmemory = '1GiB'";
    world.start();

    world.wait(world.request("Fix"), "done");
    assert_eq!(world.log(1), "it fits\n");
}
