//! The egress proxy. Every destination here is a loopback server of the test's own.

use std::{
    io::{Read, Write},
    net::TcpListener,
    process::Command,
    sync::mpsc::{Receiver, channel},
    thread,
};

use cordon_testkit::{PATIENCE, Ran, World, assert_says, github::From, until, until_it_says};
use serde_json::json;

use super::evidence;
use crate::world;

/// Starts a server that answers 200 to anything. Returns its port, and a channel with the first
/// message of each connection.
pub fn server() -> (u16, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (sender, heard) = channel();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut buffer = [0; 8192];
            if let Ok(length @ 1..) = stream.read(&mut buffer) {
                sender
                    .send(String::from_utf8_lossy(&buffer[..length]).into())
                    .ok();
                stream
                    .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\npackage")
                    .ok();
            }
        }
    });
    (port, heard)
}

/// Returns a world whose worker can reach only what `allow` lists, and whose daemon has no proxy of
/// its own.
pub fn allowing(script: &str, allow: &[String]) -> World {
    let mut world = world(script);
    world.sandbox += &format!("\nnetwork = 'allowlist'\nallow = {}", json!(allow));
    world
        .environment
        .extend(["no_proxy", "NO_PROXY"].map(|name| (name.into(), String::new())));
    world.environment.extend(
        [
            "http_proxy",
            "HTTP_PROXY",
            "https_proxy",
            "HTTPS_PROXY",
            "all_proxy",
            "ALL_PROXY",
        ]
        .map(|name| (name.into(), String::new())),
    );
    world
}

/// Runs `curl` through the egress proxy of a job's first run. It runs on the host, because the
/// tests need a client that speaks TLS.
fn through(world: &World, job: u64, arguments: &[&str]) -> String {
    let socket = world.path(&format!(
        "state/sandboxes/oci/{job}-1-agent/link/gateway.sock"
    ));
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", relay.local_addr().unwrap());
    thread::spawn(move || {
        let (client, _) = relay.accept().unwrap();
        let gateway = std::os::unix::net::UnixStream::connect(socket).unwrap();
        let back = client.try_clone().unwrap();
        let from = gateway.try_clone().unwrap();
        thread::spawn(move || {
            std::io::copy(&mut &from, &mut &back).and(back.shutdown(std::net::Shutdown::Both))
        });
        std::io::copy(&mut &client, &mut &gateway).ok();
    });
    let ran = Ran::of(
        Command::new("curl")
            .args(["-sS", "--max-time", "60", "--noproxy", "", "-x", &proxy])
            .args(arguments),
    );
    ran.stdout + &ran.stderr
}

#[test]
fn a_worker_reaches_what_is_listed_and_nothing_else() {
    let (listed, heard) = server();
    let (named, never) = server();
    let (other, _) = server();
    let script = format!(
        "echo $no_proxy $HTTPS_PROXY; ls /sys/class/net; \
         wget -qO- --header 'Host: other.test' http://localhost:{listed}/a; echo; hold"
    );
    let world = allowing(
        &script,
        &[
            format!("internal:localhost:{listed}"),
            format!("localhost:{named}"),
            format!("*:{named}"),
            "@pypi".into(),
        ],
    )
    .started();

    world.until_held(world.request("Fix"));
    assert_eq!(
        world.log(1),
        "localhost,127.0.0.1,::1 http://127.0.0.1:8787\nlo\npackage\nholding\n"
    );
    assert_says!(
        heard.recv_timeout(PATIENCE).unwrap(),
        "GET /a HTTP/1.1",
        format!("host: localhost:{listed}")
    );
    assert_says!(world.job(1)["timeline"], "files.pythonhosted.org");

    for (url, why) in [
        (format!("localhost:{named}"), "not public"),
        (format!("127.0.0.1:{named}"), "not public"),
        (format!("localhost:{other}"), "not in `allow`"),
    ] {
        assert_says!(through(&world, 1, &[&format!("http://{url}")]), why);
        assert_says!(through(&world, 1, &[&format!("https://{url}")]), "403");
    }

    assert!(never.try_recv().is_err());
    assert_eq!(
        evidence(&world, "allowed", &["destination"]),
        json!([[format!("localhost:{listed}")]])
    );
    assert_eq!(
        evidence(&world, "denied", &["destination"])
            .as_array()
            .unwrap()
            .len(),
        6
    );
}

#[test]
fn a_tunnel_carries_only_tls_for_the_name_that_was_allowed() {
    let (port, heard) = server();
    let world = allowing("hold", &[format!("internal:localhost:{port}")]).started();
    world.until_held(world.request("Fix"));
    through(
        &world,
        1,
        &[
            "--connect-to",
            &format!("::localhost:{port}"),
            "https://other.test",
        ],
    );
    until(|| evidence(&world, "denied", &["why"]) != json!([]));
    through(
        &world,
        1,
        &["--proxytunnel", &format!("http://localhost:{port}")],
    );
    until(|| {
        evidence(&world, "denied", &["why"])
            == json!([
                ["the TLS server name is not the host that was asked for"],
                ["the tunnel did not start with TLS"]
            ])
    });
    assert!(heard.try_recv().is_err());

    // The server does not speak TLS. This complaint from curl shows that the server's answer came
    // back through the tunnel.
    assert_says!(
        through(&world, 1, &[&format!("https://localhost:{port}")]),
        "wrong version number"
    );
    assert_says!(
        heard.recv_timeout(PATIENCE).unwrap(),
        "\u{16}\u{3}",
        "localhost"
    );
}

#[test]
fn an_operator_allows_one_destination_for_one_job_and_its_retries() {
    let (port, _heard) = server();
    let script = format!("until wget -qO- http://localhost:{port}; do sleep 0.1; done; fix");
    let world = allowing(
        &script,
        &[format!("127.0.0.1:{port}"), format!("[::1]:{port}")],
    )
    .started();

    let destination = format!("localhost:{port}");
    for id in [world.request("One"), world.request("Another")] {
        until_it_says(&format!("cordon allow {id} {destination}"), || {
            world.cordon(&["show", &id.to_string()])
        });
    }

    assert_says!(world.refused(&["allow", "1", "*:443"]), "was not denied");
    world.cordon(&["allow", "1", &destination]);
    world.wait(1, "awaiting_approval");
    world.cordon(&["retry", "1"]);
    assert_eq!(
        world.wait(1, "awaiting_approval")["allowed"],
        json!([destination])
    );
    assert_eq!(world.job(2)["state"], "running");
}

#[test]
fn a_fork_gets_no_internal_host_and_a_stranger_who_had_one_is_not_auto_approved() {
    let (port, heard) = server();
    let mut world = allowing(
        "[ $CORDON_KIND = fix ] || hold; fix",
        &[
            format!("internal:localhost:{port}"),
            format!("127.0.0.1:{port}"),
        ],
    );
    world.repos += "review = true\nreview_forks = true\nauto_approve = ['fix']";
    world
        .github
        .open_issue("acme/app", "stranger", "Theirs", "")
        .label("maintainer");
    world.github.open_pull("stranger", From::Fork, "echo a >a");
    world.start();

    world.wait(1, "awaiting_approval");
    world.until_held(2);
    assert_says!(
        through(&world, 2, &[&format!("http://127.0.0.1:{port}")]),
        "denied"
    );

    until(|| {
        world
            .try_cordon(&["allow", "2", &format!("127.0.0.1:{port}")])
            .status
            == 0
    });
    until_it_says("not public", || {
        through(&world, 2, &[&format!("http://127.0.0.1:{port}")])
    });
    assert!(heard.try_recv().is_err());
}

#[test]
fn the_hosts_own_proxy_and_certificate_authorities_are_used() {
    let (upstream, heard) = server();
    let (port, never) = server();
    let mut world = allowing(
        "cat $PIP_CERT; env; hold",
        &[format!("internal:localhost:{port}")],
    );
    std::fs::write(
        world.path("ca.pem"),
        concat!(
            "hunter2 stands for a private key\n",
            include_str!("authority.pem")
        ),
    )
    .unwrap();
    let address = format!("http://user:hunter2@127.0.0.1:{upstream}");
    world.environment.extend([
        ("HTTP_PROXY".into(), address.clone()),
        ("HTTPS_PROXY".into(), address),
    ]);

    // Git reads these variables too, and must still reach the stand-in for GitHub directly.
    world.environment.extend([
        ("NO_PROXY".into(), "127.0.0.1".into()),
        (
            "SSL_CERT_FILE".into(),
            world.path("ca.pem").display().to_string(),
        ),
    ]);
    world.start();

    world.until_held(world.request("Fix"));
    assert!(world.log(1).contains("BEGIN CERTIFICATE") && !world.log(1).contains("hunter2"));
    assert_eq!(
        through(&world, 1, &[&format!("http://localhost:{port}/a")]),
        "package"
    );
    assert_says!(
        heard.recv_timeout(PATIENCE).unwrap(),
        format!("GET http://localhost:{port}/a "),
        "proxy-authorization: Basic"
    );

    through(&world, 1, &[&format!("https://localhost:{port}")]);
    assert_says!(
        heard.recv_timeout(PATIENCE).unwrap(),
        format!("CONNECT localhost:{port} "),
        "Proxy-Authorization: Basic"
    );
    assert!(never.try_recv().is_err());
}

#[test]
fn the_daemons_own_https_goes_through_the_hosts_proxy() {
    let (upstream, heard) = server();
    let (port, never) = server();
    let mut world = allowing(
        &format!(
            "{}unset http_proxy; ask /v1/responses '{{\"model\":\"m\"}}'; hold",
            super::ASK
        ),
        &[],
    );
    world.repos += &format!(
        "model = {{ api = 'openai', name = 'm', url = 'https://localhost:{port}' }}\n\
 [[repo]]\nname = 'acme/other'\ngithub.api_url = 'https://localhost:{upstream}'"
    );

    // The stand-in for GitHub speaks plain http, and must still be reached directly.
    world.environment.extend(
        ["HTTP_PROXY", "HTTPS_PROXY"]
            .map(|name| (name.into(), format!("http://127.0.0.1:{upstream}"))),
    );
    world.start();

    world.until_held(world.request("Fix"));
    assert_says!(
        heard.try_iter().collect::<String>(),
        format!("CONNECT localhost:{port} "),
        format!("CONNECT localhost:{upstream} ")
    );
    assert!(never.try_recv().is_err());
}
