//! Tests credential routes, through which the gateway adds a secret to a worker's requests.

use std::process::Command;

use cordon_testkit::{
    Ran, World, assert_says, docker,
    github::From,
    model::{KEY, ModelServer, Reply},
};
use serde_json::json;

use super::evidence;
use crate::world;

/// Returns a world with credential routes, and the server behind them. The stand-in for a model's
/// server records any request, so it serves as a registry too.
pub fn with_route(script: &str, settings: &str) -> (World, ModelServer) {
    let mut world = world(script);
    let server = ModelServer::start();
    let table = |name, settings| {
        format!(
            "[[route]]\nname = '{name}'\nurl = '{}/base/'\nsecret.env = 'ROUTE_KEY'\n{settings}\n",
            server.url
        )
    };
    world.repos.insert_str(
        0,
        &(table("my-registry", settings) + &table("unchosen", "")),
    );
    world.repos += "routes = ['my-registry']\n";
    world.environment.push(("ROUTE_KEY".into(), KEY.into()));
    (world, server)
}

/// Builds a `curl` command that calls a credential route on the gateway's socket of a job's first
/// run.
pub fn request(world: &World, job: u64, path: &str, arguments: &[&str]) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-sSi", "--path-as-is", "--noproxy", "*", "--unix-socket"]);
    curl.arg(world.path(&format!(
        "state/sandboxes/oci/{job}-1-agent/link/gateway.sock"
    )));
    curl.args(arguments)
        .arg(format!("http://localhost/routes/{path}"));
    curl
}

fn ask(world: &World, path: &str, arguments: &[&str]) -> String {
    Ran::of(&mut request(world, 1, path, arguments)).stdout
}

#[test]
fn the_secret_is_added_outside_the_sandbox_and_never_comes_back() {
    let script = "wget -qO- --header 'Authorization: mine' $CORDON_ROUTE_MY_REGISTRY/simple/a?b=c; \
                  echo; env; hold; fix";
    let (mut world, server) = with_route(script, "");

    // BusyBox ignores `NO_PROXY`, and so asks the proxy for the route.
    world.repos += "sandbox.network = 'allowlist'";
    server.queue(Reply::json(200, json!(format!("you sent {KEY}"))).in_pieces());
    world.start();

    world.until_held(world.request("Fix"));
    assert_says!(
        server.requests()[0].head,
        "GET /base/simple/a?b=c ",
        format!("authorization: Bearer {KEY}")
    );
    assert_says!(
        world.log(1),
        format!("\"you sent {}\"\n", "*".repeat(KEY.len()))
    );
    assert!(!world.log(1).contains("UNCHOSEN") && !server.requests()[0].head.contains("mine"));
    assert!(!docker(&["inspect", &world.containers()[0]]).contains(KEY));
    assert_says!(
        world.cordon(&["evidence", "1"]),
        "GET /routes/my-registry/simple/a?b=c: 200 OK"
    );

    server.queue(Reply::json(200, json!({})).with("content-encoding", "gzip"));
    assert_says!(ask(&world, "my-registry/a", &[]), "502", "is compressed");
    world.release(1, 1);
    assert_says!(
        world.wait(1, "awaiting_approval")["cautions"],
        "could read from my-registry"
    );
    assert_eq!(
        Ran::of(
            Command::new("grep")
                .args(["-rlF", "-D", "skip", KEY])
                .arg(world.path(""))
        )
        .stdout,
        ""
    );
}

#[test]
fn a_route_is_read_only_keeps_to_its_paths_and_follows_no_redirect() {
    let (mut world, server) = with_route("hold", "paths = ['/simple']\nheader = 'X-Key'");
    let elsewhere = ModelServer::start();
    world.start();

    world.until_held(world.request("Fix"));
    for (path, arguments, why) in [
        ("my-registry/simple", &["-d", "a"][..], "only GET, HEAD"),
        (
            "my-registry/simple",
            &["-X", "GET", "-d", "a"],
            "only a write has a body",
        ),
        ("my-registry/admin", &[], "only paths below /simple"),
        ("my-registry/simple/%2e%2e/admin", &[], "lead out"),
        ("unchosen/simple", &[], "no such route"),
    ] {
        assert_says!(ask(&world, path, arguments), why);
    }

    assert_eq!(
        (
            server.requests().len(),
            evidence(&world, "refused", &["why"])
                .as_array()
                .unwrap()
                .len()
        ),
        (0, 5)
    );

    for (location, shown) in [
        (&*elsewhere.url, &*elsewhere.url),
        ("b/", "/routes/my-registry/simple/b/"),
    ] {
        server.queue(
            Reply::json(302, json!({}))
                .with("location", &format!("{location}?{KEY}"))
                .with("etag", KEY),
        );
        let reply = ask(
            &world,
            "my-registry/simple/a",
            &["-H", "X-HTTP-Method-Override: DELETE"],
        );
        assert_says!(reply, "302", format!("location: {shown}"));
        assert!(!reply.contains(KEY));
    }

    let head = &server.requests()[1].head;
    assert!(
        head.contains(&format!("x-key: {KEY}")) && !head.contains("DELETE"),
        "{head}"
    );
    assert_eq!(
        (server.requests().len(), elsewhere.requests().len()),
        (2, 0)
    );
}

#[test]
fn a_fork_gets_no_route_and_a_stranger_who_had_one_is_not_auto_approved() {
    let (mut world, server) = with_route("env; [ $CORDON_KIND = fix ] || hold; fix", "");
    world.repos +=
        "review = true\nreview_forks = true\nauto_approve = ['fix']\nsandbox.network = 'allowlist'";
    world
        .github
        .open_issue("acme/app", "stranger", "Theirs", "")
        .label("maintainer");
    world.github.open_pull("stranger", From::Fork, "echo a >a");
    world.start();

    world.wait(1, "awaiting_approval");
    world.until_held(2);
    assert_says!(
        Ran::of(&mut request(&world, 2, "my-registry/a", &[])).stdout,
        "no such route"
    );
    assert!(!world.log(2).contains("CORDON_ROUTE") && server.requests().is_empty());
}
