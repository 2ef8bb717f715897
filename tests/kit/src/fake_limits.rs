//! A proxy in front of a rootless Podman that cannot enforce limits. The proxy reports that Podman
//! can, so the rest of that engine can be tested on a host that delegates no cgroups.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;

use crate::engine::real_socket;

const LIMITS: [&str; 4] = ["NanoCpus", "Memory", "MemorySwap", "PidsLimit"];

/// Listens at `socket`, and reports that the engine has cgroup v2 under systemd. With
/// `in_containers`, each container also reports the limits that were last asked for.
pub fn start_fake_limits_proxy(socket: &Path, in_containers: bool) {
    let listener = UnixListener::bind(socket).unwrap();
    let asked = Arc::<Mutex<Value>>::default();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let asked = asked.clone();
            thread::spawn(move || answer(client, &asked, in_containers));
        }
    });
}

/// Passes one request to the engine, and rewrites the reply. `asked` holds the body of the last
/// request to create a container.
fn answer(mut client: UnixStream, asked: &Mutex<Value>, in_containers: bool) -> io::Result<()> {
    let mut reader = BufReader::new(&client);
    let head: Vec<_> = (&mut reader)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let Some(first) = head.first() else {
        return Ok(());
    };

    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    if first.contains("/containers/create") {
        *asked.lock().unwrap() = serde_json::from_slice(&body)?;
    }

    // In HTTP/1.0 a reply has no chunks, and ends with its connection.
    let mut engine = UnixStream::connect(real_socket())?;
    write!(
        engine,
        "{}\r\n\r\n",
        head.join("\r\n").replacen("HTTP/1.1", "HTTP/1.0", 1)
    )?;
    engine.write_all(&body)?;

    let reply = io::read_to_string(engine)?;
    let (head, body) = reply
        .split_once("\r\n\r\n")
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    let Ok(mut json) = serde_json::from_str::<Value>(body) else {
        return client.write_all(reply.as_bytes());
    };

    if json.get("CgroupVersion").is_some() {
        json["CgroupVersion"] = "2".into();
        json["CgroupDriver"] = "systemd".into();
    }
    if in_containers && let Some(host) = json.get_mut("HostConfig") {
        for limit in LIMITS {
            host[limit] = asked.lock().unwrap()["HostConfig"][limit].clone();
        }
    }

    let status_line = head.lines().next().unwrap_or_default();
    write!(client, "{status_line}\r\n\r\n{json}")
}
