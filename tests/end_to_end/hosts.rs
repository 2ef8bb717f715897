//! A host or an engine that cannot work is refused, with the remedy.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::net::UnixListener,
    path::Path,
    sync::Arc,
    thread,
};

use cordon_testkit::{World, assert_says, until_it_says};
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};

use crate::world;

/// Makes a private authority in the directory `authorities`, and a certificate for `localhost`.
pub const CERTIFICATES: &str = "mkdir authorities
    request() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \"$@\"; }
    request -subj /CN=Authority -keyout authority.key -out authorities/ca.pem
    request -subj /CN=localhost -keyout server.key -out server.pem \
        -CA authorities/ca.pem -CAkey authority.key \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
    openssl rehash authorities";

#[test]
fn an_engine_that_cannot_work_is_refused_by_the_doctor_and_by_the_daemon() {
    let engines = [
        (
            json!({ "SecurityOptions": ["name=rootless"] }),
            ["rootless Docker gives", "Use rootless Podman"],
        ),
        (
            json!({ "SecurityOptions": ["name=seccomp,profile=default", "name=userns"] }),
            ["subordinate user id", "Remove \"userns-remap\""],
        ),
        (
            json!({
                "DockerRootDir": "/var/snap/docker/common/var-lib-docker",
                "SecurityOptions": ["name=apparmor"],
            }),
            ["Snap's Docker", "Remove the snap"],
        ),
        (
            json!({ "SecurityOptions": ["name=selinux"] }),
            ["SELinux would keep", "without --selinux-enabled"],
        ),
    ];
    for (info, [cause, remedy]) in engines {
        let mut world = world("fix");
        let socket = world.path("engine.sock");
        start_engine(&socket, info);
        world.sandbox += &format!("\nengine = 'unix://{}'", socket.display());
        world.write_config();

        let doctor = world.try_cordon(&["doctor"]);
        assert_eq!(doctor.status, 1);
        assert_says!(in_one_line(&doctor.stdout), cause, remedy);

        world.start();
        world.request("Fix");
        until_it_says(remedy, || {
            in_one_line(&world.try_cordon(&["status"]).stdout)
        });
        assert_eq!(world.job(1)["state"], "queued");
    }
}

#[test]
fn config_check_knows_that_gvisor_needs_more_processes() {
    let mut world = world("fix");
    world.runtime = Some("runsc");
    world.sandbox += "\npids = 64";
    world.write_config();
    assert_says!(world.refused(&["config", "check"]), "pids", "at least 256");
}

#[test]
fn git_trusts_a_private_authority_that_the_daemon_is_given() {
    for (name, place) in [
        ("SSL_CERT_FILE", "authorities/ca.pem"),
        ("SSL_CERT_DIR", "authorities"),
    ] {
        let mut world = world("fix");
        cordon_testkit::run(&mut world.shell(CERTIFICATES));
        world.api_url = start_tls_front(&world, &world.github.api_url);

        let unset = [
            "GIT_SSL_CAINFO",
            "GIT_SSL_CAPATH",
            "SSL_CERT_FILE",
            "SSL_CERT_DIR",
        ];
        let settings = [(name, place), ("NO_PROXY", "*"), ("no_proxy", "*")];
        for (name, value) in unset.map(|name| (name, "")).into_iter().chain(settings) {
            world.environment.push((name.into(), value.into()));
        }
        world.start();

        world.wait(world.request("Fix"), "awaiting_approval");
    }
}

fn in_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Starts an engine that has every image and no container, and describes itself with `info`.
fn start_engine(socket: &Path, info: Value) {
    let listener = UnixListener::bind(socket).unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let Ok((head, _)) = read_request(&mut client) else {
                continue;
            };
            let body = match head.lines().next().unwrap_or_default() {
                line if line.contains("/info") => info.clone(),
                line if line.contains("/version") => json!({ "ApiVersion": "1.41" }),
                line if line.contains("/images/") => json!({}),
                _ => json!([]),
            };
            write!(client, "HTTP/1.0 200 OK\r\n\r\n{body}").ok();
        }
    });
}

/// Puts TLS in front of the server at `back`, and returns the address.
pub fn start_tls_front(world: &World, back: &str) -> String {
    let certificate = CertificateDer::from_pem_file(world.path("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(world.path("server.key")).unwrap();
    #[allow(deprecated, reason = "only one provider is built in")]
    let config = ServerConfig::builder().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![certificate], key).unwrap());

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let front = format!(
        "https://localhost:{}",
        listener.local_addr().unwrap().port()
    );
    let back = back.trim_end_matches('/').to_owned();
    let address = front.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let session = ServerConnection::new(config.clone()).unwrap();
            let mut client = StreamOwned::new(session, client);
            relay(&mut client, &front, &back).ok();
            client.conn.send_close_notify();
            client.flush().ok();
        }
    });
    address
}

/// Passes one request on to `back`. Addresses in a reply that is text then name `front`.
fn relay(client: &mut (impl Read + Write), front: &str, back: &str) -> io::Result<()> {
    let (head, body) = read_request(client)?;

    // In HTTP/1.0 a reply has no chunks, and ends with its connection.
    let mut server = TcpStream::connect(back.trim_start_matches("http://"))?;
    server.write_all(head.replacen("HTTP/1.1", "HTTP/1.0", 1).as_bytes())?;
    server.write_all(&body)?;
    let mut reply = Vec::new();
    server.read_to_end(&mut reply)?;

    let Ok(text) = str::from_utf8(&reply) else {
        return client.write_all(&reply);
    };
    let text = text.replacen("content-length:", "old-length:", 1);
    client.write_all(text.replace(back, front).as_bytes())
}

/// Returns a request's head, with the empty line that ends it, and its body.
fn read_request(client: &mut impl Read) -> io::Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }

    let length = head.lines().find_map(|line| {
        let line = line.to_lowercase();
        line.strip_prefix("content-length: ")?.parse().ok()
    });
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((head, body))
}
