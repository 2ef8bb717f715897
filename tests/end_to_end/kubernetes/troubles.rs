//! A cluster's ordinary troubles. Each job here has one attempt, so it fails if a trouble spends it.

use std::{thread, time::Duration};

use cordon_testkit::{IMAGE, assert_says, kubectl, model::Reply, until, until_it_says};
use serde_json::json;

use super::{name_of, only_one_attempt, patch, the_pod, until_status_says, with_one_attempt};
use crate::{conformance::On, gateway::with_model, services::service, step_command};

/// Does half of the work and waits, or else finishes the work that an earlier run has left.
const IN_TWO_HALVES: &str = "grep -q half README.md && fix && exit
    echo half >>README.md; echo holding; sleep 600";

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_full_quota_makes_a_step_wait() {
    let mut world = with_one_attempt("fix");
    let set_room = |world: &_, pods: &str| {
        patch(
            world,
            "quota/cordon",
            json!({ "op": "replace", "path": "/spec/hard/pods", "value": pods }),
        );
    };
    set_room(&world, "2");
    until_it_says("pods: 0/2", || world.kubectl(&["get", "quota"]));
    world.start();

    let id = world.request("Fix");
    assert_says!(until_status_says(&world, "exceeded quota"), "job 1 waits");
    assert_says!(world.job(id)["wait"], "exceeded quota");
    set_room(&world, "3");
    assert_eq!(world.wait(id, "awaiting_approval")["run"], 1);
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_pod_that_fits_on_no_node_waits_and_can_be_killed() {
    let mut world = with_one_attempt("fix");
    world.sandbox += "\nmemory = '80GiB'";
    world.start();
    world.request("Fix");
    until_status_says(&world, "Insufficient memory");

    world.cordon(&["kill", "1"]);
    world.wait(1, "killed");
    world.until_clean();
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn an_image_that_cannot_be_pulled_makes_a_step_wait() {
    let mut world = with_one_attempt("fix");
    // Nothing listens on this port of the cluster's own loopback.
    let missing = format!("localhost:1/missing@sha256:{}", "0".repeat(64));
    world.sandbox = world.sandbox.replace(&*IMAGE, &missing);
    world.start();

    let id = world.request("Fix");
    assert_says!(
        until_status_says(&world, "ImagePull"),
        "localhost:1/missing"
    );
    assert_eq!(world.job(id)["state"], "preparing");
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_pod_that_is_deleted_or_evicted_gives_up_its_work_for_the_next_run() {
    let world = with_one_attempt(IN_TWO_HALVES).started();
    let delete = |name: &str| world.kubectl(&["delete", "pod", name, "--wait=false"]);
    let evict = |name: &str| {
        let namespace = world.namespace.as_deref().unwrap();
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
        let eviction =
            json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name } });
        kubectl(
            &["create", "--raw", &path, "-f", "-"],
            &eviction.to_string(),
        )
    };

    for (is_evicted, words) in [(false, "it was deleted"), (true, "EvictionByEvictionAPI")] {
        let id = world.request("Fix");
        world.until_held(id);
        let pod = the_pod(&world);
        if is_evicted {
            evict(name_of(&pod));
        } else {
            delete(name_of(&pod));
        }

        let job = world.wait(id, "awaiting_approval");
        assert_eq!(job["run"], 2);
        assert_says!(job["timeline"], words);
        assert_says!(world.cordon(&["diff", &id.to_string()]), "+half", "+fixed");
        world.until_clean();
    }
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_check_whose_pod_is_deleted_is_made_again_without_the_agent() {
    let (mut world, let_go) = On::Pods.holding("fix");
    world.repos += &step_command("verify", "echo checking; sleep 5");
    let world = only_one_attempt(world).started();
    let_go.now();
    world.request("Fix");
    until_it_says("checking", || {
        world.try_cordon(&["logs", "1", "--step", "verify"]).stdout
    });
    world.kubectl(&[
        "delete",
        "pods",
        "--selector=cordon.step=1-1-verify",
        "--wait=false",
    ]);

    let job = world.wait(1, "awaiting_approval");
    assert_eq!(job["run"], 1);
    assert_says!(job["timeline"], "it was deleted");
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_broken_stream_loses_nothing_of_the_log_the_files_or_a_models_reply() {
    let script = r#"ask /v1/chat/completions '{"model":"m","stream":true}' | grep -c word
        seq 200000; sha256sum <large; seq 1500000 >made; fix"#;
    let (world, model) = with_model("openai", script, "");
    let word = json!({ "choices": [{ "delta": { "content": "word" } }] });
    let mut events = vec![word; 30];
    events.push(json!({ "choices": [], "usage": { "prompt_tokens": 1, "completion_tokens": 30 } }));
    events.push("[DONE]".into());
    model.queue(Reply::stream(&events).slowly(Duration::from_millis(200)));

    let world = only_one_attempt(world.in_pods());
    world.repo.commit("head -c 8000000 /dev/urandom >large");
    let proxy = world.behind_an_api_proxy();
    // The helper's program is smaller than this, and is the only thing that is sent again whole.
    proxy.cut_after(3_000_000);
    let world = world.started();
    world.request("Fix");

    until(|| !model.requests().is_empty());
    let during_the_upload = proxy.cuts();
    proxy.cut();
    until(|| {
        !matches!(
            world.job(1)["state"].as_str(),
            Some("preparing" | "running")
        )
    });
    assert!(during_the_upload > 2 && proxy.cuts() > during_the_upload + 2);

    let numbers = String::from_iter((1..=200_000).map(|number| format!("{number}\n")));
    let digest = world.repo.sh("git show trunk:large | sha256sum");
    assert!(
        world.log(1) == format!("30\n{numbers}{digest}\n"),
        "{:.200}",
        world.log(1)
    );
    let files = until_it_says("made", || world.job(1)["files"].to_string());
    assert_says!(files, "1500000");
    assert_eq!(world.job(1)["run"], 1);
    assert_eq!(model.requests().len(), 1);
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn work_that_ends_while_the_api_server_is_away_is_kept_even_past_its_timeout() {
    let mut world = with_one_attempt("echo holding; sleep 2; echo done; fix");
    world.worker += "\ntimeout = '5s'";
    let proxy = world.behind_an_api_proxy();
    world.start();
    world.until_held(world.request("Fix"));

    proxy.set_down(true);
    until_status_says(&world, "cannot reach the cluster's API server");
    // This is past the time at which the daemon would give up on a step that it can reach.
    thread::sleep(Duration::from_secs(17));
    proxy.set_down(false);

    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
    assert_says!(world.log(1), "done");
    world.until_clean();
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_worker_that_times_out_while_the_api_server_is_away_spends_no_attempt() {
    let (mut world, let_go) = On::Pods.holding("hold; fix");
    world.worker += "\ntimeout = '8s'\nattempts = 1";
    let proxy = world.behind_an_api_proxy();
    world.start();
    world.until_held(world.request("Fix"));

    proxy.set_down(true);
    thread::sleep(Duration::from_secs(14));
    let_go.now();
    proxy.set_down(false);

    let job = world.wait(1, "awaiting_approval");
    assert_eq!(job["run"], 2);
    assert_says!(job["timeline"], "out of reach");
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_daemon_that_restarts_while_the_api_server_is_away_adopts_a_step_and_its_service() {
    let say = "say() { wget -qO- --post-data \"echo $1 >/proc/1/fd/1\" db:5000/cgi-bin/sh; }";
    let (mut world, let_go) = On::Pods.holding(&format!("{say}; say one; hold; say two; fix"));
    world.repos += &service("db", "");
    let mut world = only_one_attempt(world);
    let proxy = world.behind_an_api_proxy();
    world.start();
    world.until_held(world.request("Fix"));

    world.crash();
    proxy.set_down(true);
    world.spawn();
    let status = || world.try_cordon(&["status", "--json"]).stdout;
    until_it_says("job 1 waits: cannot reach", status);
    let_go.now();
    proxy.set_down(false);

    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
    let log = world.cordon(&["logs", "1", "--step", "agent", "--service", "db"]);
    let said = log.lines().filter(|line| ["one", "two"].contains(line));
    assert_eq!(Vec::from_iter(said), ["one", "two"]);
    world.until_clean();
}
