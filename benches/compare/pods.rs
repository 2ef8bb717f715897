//! Compares a step in a pod with `kubectl run`, and weighs a daemon that holds many steps.

use std::{cell::Cell, fs, thread, time::Duration};

use cordon_testkit::{IMAGE, World, cluster_file, kubectl, until};
use serde_json::json;

use crate::{CORDON, compare, memory, report, simulated_node, time_of_a_step, timed};

/// Times a fix's whole run, against a pod of the same image that runs `true`.
pub fn step(files: usize) {
    let mut world = World::new(CORDON, "fix").in_pods();
    world.repo.fill(files);
    world.start();

    // The image names a user that it does not list, so even a bare pod must be given one.
    let overrides = json!({ "spec": { "securityContext": { "runAsUser": 65532 } } });
    let count = Cell::new(0);
    let bare = || {
        let name = format!("bare-{}", count.replace(count.get() + 1));
        let command = format!(
            "run {name} --image={} --overrides={overrides} --restart=Never --attach --command -- true",
            *IMAGE
        );
        let time = timed(|| drop(kubectl(&Vec::from_iter(command.split(' ')), "")));
        kubectl(&["delete", "pod", &name], "");
        time
    };

    let first = time_of_a_step(&world);
    compare(
        &format!("A step in a pod, {files} files"),
        || time_of_a_step(&world),
        bare,
    );
    report("A daemon's first step", format!("{first:.2?}"));
}

/// Starts so many jobs at once on simulated nodes, and reports the daemon's memory while all run.
pub fn held(steps: usize) {
    let mut world = World::new(CORDON, "fix").in_pods();
    world.kubectl(&["delete", "quota", "cordon"]);
    simulated_node::start(world.namespace.as_deref().unwrap(), steps.div_ceil(100) + 1);
    world.top += &format!("\nworkers = {steps}");
    world.repo.fill(200);
    world.start();

    let time = timed(|| {
        for job in 0..steps {
            let title = format!("job-{job}");
            let issue = world
                .github
                .open_issue("acme/app", "maintainer", &title, "");
            issue.label("maintainer");
        }
        world.cordon(&["poll"]);
        let database = world.database();
        let sql = "SELECT count(*) FROM jobs WHERE state = 'running'";
        let mut running = 0;
        while running < steps {
            let before = running;
            until(|| {
                thread::sleep(Duration::from_millis(500));
                running = database.query_row(sql, [], |row| row.get(0)).unwrap();
                running > before
            });
        }
    });

    let requests = || {
        fs::read_to_string(cluster_file("audit.log"))
            .unwrap()
            .lines()
            .count()
    };
    thread::sleep(Duration::from_secs(5));
    let before = requests();
    thread::sleep(Duration::from_secs(30));
    let requests = requests() - before;
    assert_eq!(world.json(&["status"])["running"], steps);
    assert!(world.log(steps as u64).lines().count() > 10);

    let pid = world.pid().unwrap();
    let count = |what: &str| fs::read_dir(format!("/proc/{pid}/{what}")).unwrap().count();
    report(
        &format!("{steps} steps all run after"),
        format!("{time:.0?}"),
    );
    for (name, field) in [
        ("Memory then", "VmRSS"),
        ("Of that, the program's own code", "RssFile"),
        ("Most memory", "VmHWM"),
    ] {
        report(name, format!("{:.0} MB", memory(pid, field)));
    }
    report(
        "Threads, and open files",
        format!("{}, {}", count("task"), count("fd")),
    );
    report("Requests to the API server in 30 s", requests.to_string());
}
