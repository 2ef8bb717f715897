//! Failures on the way out: the host's proxy, and hosts that are not allowed.
//!
//! Every proxy and every destination here is a loopback port of the test's own.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use cordon_testkit::{Terminal, World, assert_says, github::Fault, until_it_says};
use serde_json::json;
use tokio::net::TcpSocket;

use crate::{
    gateway::proxy::{allowing, server},
    step_command,
};

const PASSWORD: &str = "hunter2";
const CALL_THE_MODEL: &str = r#"unset http_proxy
wget -qO- --header "Authorization: Bearer $CORDON_MODEL_TOKEN" --post-data '{"model":"m"}' \
    $CORDON_MODEL_URL/v1/responses"#;

/// A proxy that does not work.
struct BrokenProxy {
    port: u16,
    /// What Cordon should say of it, after its name.
    fault: &'static str,
    /// This holds the port of a proxy that is down, so that no other test takes that port.
    _socket: Option<TcpSocket>,
}

impl BrokenProxy {
    fn down() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self {
            port: socket.local_addr().unwrap().port(),
            fault: "cannot be reached",
            _socket: Some(socket),
        }
    }

    fn unavailable() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut head = BufReader::new(&stream).lines().map_while(Result::ok);
                head.find(String::is_empty);
                let answer = b"HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\n\r\n";
                stream.write_all(answer).ok();
            }
        });
        Self {
            port,
            fault: "answered 503",
            _socket: None,
        }
    }

    fn name(&self) -> String {
        format!("the host's proxy at 127.0.0.1:{}", self.port)
    }

    /// Returns a world whose https goes through this proxy. The stand-in speaks plain http.
    fn world(&self, script: &str, allow: &[String]) -> World {
        let mut world = allowing(script, allow);
        world.worker = "retry_backoff = '1h'".into();
        let address = format!("http://user:{PASSWORD}@127.0.0.1:{}", self.port);
        let names = ["https_proxy", "HTTPS_PROXY"];
        let variables = names.map(|name| (name.into(), address.clone()));
        world.environment.extend(variables);
        world
    }

    /// Waits until `text` blames this proxy, and checks that it shows no password.
    #[track_caller]
    fn is_blamed_in(&self, text: impl FnMut() -> String) -> String {
        let text = until_it_says(&format!("{} {}", self.name(), self.fault), text);
        assert!(!text.contains(PASSWORD), "{text}");
        text
    }
}

/// Returns a script that asks the gateway for a tunnel, and fails if it gets none.
fn tunnel_to(destination: &str) -> String {
    format!(
        "printf 'CONNECT {destination} HTTP/1.1\\r\\n\\r\\n' | nc 127.0.0.1 8787 | grep ' 200 '"
    )
}

#[test]
fn a_broken_proxy_is_blamed_in_place_of_the_model_and_the_forge() {
    for proxy in [BrokenProxy::down(), BrokenProxy::unavailable()] {
        let (port, _) = server();
        let mut world = proxy.world(CALL_THE_MODEL, &[]);
        world.repos += &format!(
            "model = {{ api = 'openai', name = 'm', url = 'https://localhost:{port}' }}\n\
             [[repo]]\nname = 'acme/other'\ngithub.api_url = 'https://localhost:{port}'"
        );
        world.start();
        proxy.is_blamed_in(|| world.cordon(&["status"]));

        world.request("Fix");
        let shown = proxy.is_blamed_in(|| world.job(1)["wait"].to_string());
        assert!(!shown.contains("provider"), "{shown}");
        assert_eq!(world.job(1)["attempts_spent"], 0);

        let report = proxy.is_blamed_in(|| world.try_cordon(&["doctor", "--json"]).stdout);
        assert_eq!(report.matches(&proxy.name()).count(), 2, "{report}");
    }
}

#[test]
fn a_broken_proxy_is_named_when_git_fails() {
    for proxy in [BrokenProxy::down(), BrokenProxy::unavailable()] {
        let (port, _) = server();
        let mut world = proxy.world("fix", &[]);
        let description = json!({
            "id": 1,
            "full_name": "acme/app",
            "default_branch": "trunk",
            "clone_url": format!("https://127.0.0.1:{port}/acme/app.git"),
        });
        let fault = Fault::Answer(200, Vec::new(), description);
        world.github.inject("GET /repos/acme/app", 999, fault);
        world.start();

        let report = world.try_cordon(&["doctor", "--json"]).stdout;
        assert_says!(report, format!("git connects through {}", proxy.name()));
        assert!(!report.contains(PASSWORD), "{report}");
    }
}

#[test]
fn a_step_that_fails_on_a_broken_proxy_waits_and_spends_no_attempt() {
    for (step, proxy) in [
        ("setup", BrokenProxy::down()),
        ("verify", BrokenProxy::unavailable()),
        ("agent", BrokenProxy::unavailable()),
    ] {
        let destination = format!("localhost:{}", server().0);
        let download = tunnel_to(&destination);
        let script = if step == "agent" { &download } else { "fix" };
        let mut world = proxy.world(script, &[format!("internal:{destination}")]);
        if step != "agent" {
            world.repos += &step_command(step, &download);
        }
        world.start();

        world.request("Fix");
        proxy.is_blamed_in(|| world.job(1)["wait"].to_string());
        let job = world.job(1);
        assert_eq!(json!([job["attempts_spent"], job["run"]]), json!([0, 1]));
    }
}

#[test]
fn a_check_that_is_denied_a_host_names_the_host_and_the_key_that_would_allow_it() {
    let destination = format!("localhost:{}", server().0);
    let not_in = |key| format!("`{destination}` is not in `{key}`");
    let not_public = format!("needs `internal:{destination}` in `setup_allow`");
    let listed = format!("setup_allow = ['{destination}']");

    for (step, settings, state, cause) in [
        ("verify", "", "needs_attention", not_in("allow")),
        ("setup", "", "failed", not_in("allow")),
        (
            "setup",
            "setup_allow = ['a.test']",
            "failed",
            not_in("setup_allow"),
        ),
        ("setup", &listed, "failed", not_public),
    ] {
        let mut world = allowing("fix", &["b.test".into()]);
        world.worker += "\nattempts = 1";
        world.repos += &(step_command(step, &tunnel_to(&destination)) + settings);
        world.start();

        // The inbox shows a job's detail.
        let job = world.wait(world.request("Fix"), state);
        assert_says!(job["detail"], cause);
        assert_says!(world.cordon(&["show", "1"]), cause);
        if step == "verify" {
            Terminal::open(&world, "cordon").shows(&cause);
        }
    }
}
