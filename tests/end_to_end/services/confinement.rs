//! What a service can do, and what it cannot.

use std::net::TcpListener;

use cordon_testkit::{EngineKind, assert_says, docker, until_it_says};

use super::{ASK, service_of, with_a_service};
use crate::world;

#[test]
fn a_service_has_no_root_no_capability_no_file_of_the_step_and_no_way_to_the_host() {
    let host = TcpListener::bind("127.0.0.1:0").unwrap();
    host.set_nonblocking(true).unwrap();
    let port = host.local_addr().unwrap().port();

    let inside = format!(
        "id -u; grep CapBnd /proc/self/status; touch /bin/a /var/log/store/a
         ls /workspace /output /cordon; env | grep -c CORDON; ps | grep -c CORDON_RESUL[T]
         grep -v lo: /proc/net/dev | grep -c :; echo | nc -w 2 127.0.0.1 {port}"
    );
    let world = with_a_service(&format!("ask '{inside}'; fix"), "").started();
    world.wait(world.request("Fix"), "awaiting_approval");

    assert!(world.log(1).starts_with("999\n"), "{}", world.log(1));
    assert_says!(
        world.log(1),
        " 0000000000000000\n",
        "/bin/a: ",
        "/var/log/store/a: ",
        "/workspace: No such file",
        "/output: No such file",
        "/cordon: No such file or directory\n0\n0\n0\n",
        "Connection refused"
    );
    assert!(host.accept().is_err());
}

#[test]
fn a_stock_image_finds_its_own_user_its_volume_and_its_run_directory() {
    let script = "ask 'id; cat /data/old/row /data/same /data/link; stat -c %a /data
                       cat /run/store/pid >/dev/null; touch /data/a /spool/a /tmp/a /var/log/store/a
                       echo done'; fix";
    for world in [
        with_a_service(script, "writable = ['/var/log/store']"),
        with_a_service(script, "writable = ['/var/log/store/']").as_ordinary_user(),
    ] {
        let world = world.started();
        world.wait(world.request("Fix"), "awaiting_approval");
        assert_says!(
            world.log(1),
            "uid=999(store) gid=998",
            "\nseeded\nseeded\nseeded\n700\ndone\n"
        );
        assert_says!(
            world.cordon(&["logs", "1", "--service", "db"]),
            "entered as store in /spool"
        );
    }
}

#[test]
fn the_images_user_is_kept_unless_it_is_root() {
    let mut world = world(&format!("{ASK}ask 'id -u'; port=5001 ask 'id -u'; fix"));
    world.repos += &service_of("a", &["USER guest"], "");
    world.repos += &service_of("b", &["USER root"], "env = { PORT = 5001 }");
    world.start();

    world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(world.log(1), "700\n999\n");
}

#[test]
fn a_service_takes_its_memory_out_of_the_sandboxs_and_writes_nothing_to_the_host() {
    let mut world = with_a_service("hold", "memory = '256MiB'");
    world.sandbox += "\nmemory = '1GiB'\npids = 300";
    world.start();
    world.until_held(world.request("Fix"));

    let inspect = |suffix: &str, format: &str| {
        let name = format!("cordon-{}-1-1-agent{suffix}", world.installation());
        docker(&["inspect", "--format", format, &name])
    };
    let limits = "{{.HostConfig.Memory}} {{.HostConfig.PidsLimit}} {{.HostConfig.ReadonlyRootfs}}";
    assert_eq!(inspect("", limits), format!("{} 300 true", 768 << 20));
    assert_eq!(
        inspect("-service-db", limits),
        format!("{} 300 true", 256 << 20)
    );

    let mounts = inspect("-service-db", "{{range .Mounts}}{{.Type}}:{{.RW}} {{end}}");
    assert!(
        !mounts.contains("bind:true") && !mounts.contains("volume"),
        "{mounts}"
    );
}

#[test]
fn a_service_has_a_part_of_the_disk_limit_and_the_worker_has_the_rest() {
    let fill = |file: &str| format!("dd if=/dev/zero of={file} bs=1M count=6");
    let script = format!(
        "case $title in Service) ask '{}; {}';; Worker) {}; {};; esac; sleep 60",
        fill("/data/a"),
        fill("/tmp/a"),
        fill("a"),
        fill("b"),
    );
    let mut world = with_a_service(&script, "");
    world.sandbox += "\ndisk = '20MiB'";
    world.worker += "\nattempts = 1";
    world.start();

    assert_says!(
        world.wait(world.request("Worker"), "failed")["detail"],
        "filled its `disk` of 20.0 MiB, of which services take 10.0 MiB"
    );
    world.request("Service");
    until_it_says("`db` filled its part of `disk`, which is 10.0 MiB", || {
        world.cordon(&["show", "2"])
    });
}

#[test]
fn a_service_that_runs_out_of_memory_is_named() {
    // gVisor's own memory counts too.
    let memory = match EngineKind::current() {
        EngineKind::Gvisor => "memory = '128MiB'",
        _ => "memory = '32MiB'",
    };
    let grow = super::runs("a=a; while :; do a=$a$a; done");
    let world = with_a_service("fix", &format!("{memory}{grow}")).started();

    world.request("Fix");
    let cause = until_it_says("ran out of memory", || world.job(1)["wait"].to_string());
    assert_says!(cause, "`db`");
}
