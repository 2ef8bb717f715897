//! Runs a real package manager in a real container. It goes through the egress proxy to a registry
//! that the test serves.

use std::{
    collections::HashMap,
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::Arc,
    thread,
};

use cordon_testkit::{assert_says, run};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{evidence, proxy::allowing};

const SOURCE: &str = "pub const FROM: &str = \"the registry\";";
/// A worker that fetches a crate. Cordon tells a worker to bypass the proxy for `localhost`, but
/// here that name means the host.
const FETCH: &str = r#"
    unset no_proxy NO_PROXY
    cargo fetch && cat "$HOME"/.cargo/registry/src/*/parcel-1.0.0/src/lib.rs && ok"#;

#[test]
fn cargo_fetches_a_crate_through_the_proxy() {
    let parcel = packed_crate();
    let checksum: String = Sha256::digest(&parcel)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let registry = start_registry(parcel, &checksum);

    let mut world = allowing(FETCH, &[format!("internal:{registry}")]);
    world.repos += &format!(
        "worker.attempts = 1\nsandbox.image = '{}'",
        image_with_cargo()
    );
    world.repo.commit(&format!(
        r#"mkdir .cargo src; touch src/lib.rs
        echo 'registries.own.index = "sparse+http://{registry}/index/"' >.cargo/config.toml
        echo 'package = {{ name = "app", edition = "2021" }}' >Cargo.toml
        echo 'dependencies.parcel = {{ version = "1", registry = "own" }}' >>Cargo.toml"#
    ));
    world.start();

    let commit = world.publish(world.request("Fetch"));
    assert_says!(world.log(1), SOURCE);
    assert_says!(
        world.repo.sh(&format!("git show {commit}:Cargo.lock")),
        checksum
    );

    let allowed = evidence(&world, "allowed", &["destination"]);
    let mut allowed = allowed.as_array().unwrap().clone();
    allowed.dedup();
    assert_eq!(allowed, [json!([registry])]);
    assert_eq!(evidence(&world, "denied", &["destination"]), json!([]));
}

/// Returns an image with cargo and rustc, since cargo asks rustc about the target even to fetch.
/// The programs on `PATH` are not used, because they may be rustup's proxies.
fn image_with_cargo() -> String {
    let rustc = run(Command::new("rustc").args(["--print", "sysroot"])) + "/bin/rustc";
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kit/image-with.sh");
    run(Command::new("sh").args([script, "cargo", env!("CARGO"), &rustc]))
}

fn packed_crate() -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let package = directory.path().join("parcel-1.0.0");
    fs::create_dir_all(package.join("src")).unwrap();
    fs::write(
        package.join("Cargo.toml"),
        "[package]\nname = 'parcel'\nversion = '1.0.0'\n",
    )
    .unwrap();
    fs::write(package.join("src/lib.rs"), SOURCE).unwrap();
    run(Command::new("tar")
        .args(["-czf", "packed", "parcel-1.0.0"])
        .current_dir(&directory));
    fs::read(directory.path().join("packed")).unwrap()
}

/// Serves a sparse index with one crate, and returns its host and port.
fn start_registry(parcel: Vec<u8>, checksum: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let registry = format!("localhost:{}", listener.local_addr().unwrap().port());
    let config = json!({ "dl": format!("http://{registry}/crates") });
    let entry =
        json!({ "name": "parcel", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum });
    let files = Arc::new(HashMap::from([
        ("/index/config.json", config.to_string().into_bytes()),
        ("/index/pa/rc/parcel", entry.to_string().into_bytes()),
        ("/crates/parcel/1.0.0/download", parcel),
    ]));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let files = files.clone();
            thread::spawn(move || serve(&stream, &files));
        }
    });
    registry
}

fn serve(mut stream: &TcpStream, files: &HashMap<&str, Vec<u8>>) -> io::Result<()> {
    // The whole head is read, since closing with some of it unread would reset the connection.
    let head: Vec<_> = BufReader::new(stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let file = head
        .first()
        .and_then(|line| files.get(line.split(' ').nth(1)?));
    let (status, body) = file.map_or(("404 Not Found", &[][..]), |file| ("200 OK", file));
    write!(
        stream,
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    )?;
    stream.write_all(body)
}
