//! The container engine that the tests run on, and a proxy that makes the engine seem to fail.

use std::{
    env, fs,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;

use crate::{docker, run};

/// A runtime that every Docker has.
const PLAIN_RUNTIME: &str = "io.containerd.runc.v2";
/// The name that the proxy gives to Docker's usual runtime, so that Cordon takes it for a microVM.
/// It is as long as the real name, so that no `Content-Length` changes.
pub const STRONG_RUNTIME: &str = "kata-in-name-only.v02";

/// A Unix socket in front of the real engine. A test can make it fail without touching the engine.
pub struct EngineProxy {
    /// The path to give to the daemon as the engine's socket.
    pub socket: PathBuf,
    rules: Arc<Mutex<Rules>>,
}

#[derive(Default)]
struct Rules {
    down: bool,
    hung: bool,
    dropped_field: Option<String>,
}

/// The engine that the tests run on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EngineKind {
    /// The machine's own Docker, which is the default.
    Docker,
    /// A private Docker that has gVisor's `runsc`.
    Gvisor,
    /// A private Podman that runs as root.
    Podman,
    /// A private Podman that runs as an ordinary user.
    RootlessPodman,
}

impl EngineKind {
    /// Reads `CORDON_TEST_ENGINE`, which `private-engine.sh` sets.
    pub fn current() -> Self {
        match env::var("CORDON_TEST_ENGINE").ok().as_deref() {
            None => Self::Docker,
            Some("gvisor") => Self::Gvisor,
            Some("podman") => Self::Podman,
            Some("podman-rootless") => Self::RootlessPodman,
            Some(other) => panic!("there is no engine called {other}"),
        }
    }
}

/// Returns the socket that `DOCKER_HOST` names, or else Docker's default.
pub fn real_socket() -> PathBuf {
    env::var("DOCKER_HOST").map_or("/var/run/docker.sock".into(), |host| {
        host.trim_start_matches("unix://").into()
    })
}

/// Makes an image of a container, and returns the image's id. It calls the API itself, because
/// `docker commit` sends no body and Podman refuses that.
pub fn commit(container: &str) -> String {
    let mut curl = Command::new("curl");
    curl.args([
        "-sSf",
        "--noproxy",
        "*",
        "-H",
        "Content-Type: application/json",
        "-d",
        "{}",
        "--unix-socket",
    ]);
    curl.arg(real_socket())
        .arg(format!("http://engine/commit?container={container}"));

    let made: Value = serde_json::from_str(&run(&mut curl)).unwrap();
    docker(&[
        "image",
        "inspect",
        "--format",
        "{{.Id}}",
        made["Id"].as_str().unwrap(),
    ])
}

impl EngineProxy {
    /// Listens at `socket`, and passes every request on until a fault is set.
    pub fn start(socket: &Path) -> Self {
        let listener = UnixListener::bind(socket).unwrap();
        let rules = Arc::<Mutex<Rules>>::default();
        let shared = rules.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let rules = shared.clone();
                thread::spawn(move || relay(client, &rules));
            }
        });

        Self {
            socket: socket.into(),
            rules,
        }
    }

    /// Sets whether the proxy closes the connection of every request.
    pub fn set_down(&self, down: bool) {
        self.rules.lock().unwrap().down = down;
    }

    /// Sets whether the proxy holds requests back. They go on once this is turned off.
    pub fn set_hung(&self, hung: bool) {
        self.rules.lock().unwrap().hung = hung;
    }

    /// Misspells a field of each request, so that the engine silently ignores that field.
    pub fn drop_field(&self, field: Option<&str>) {
        self.rules.lock().unwrap().dropped_field = field.map(Into::into);
    }
}

impl Drop for EngineProxy {
    fn drop(&mut self) {
        fs::remove_file(&self.socket).ok();
    }
}

fn relay(mut client: UnixStream, rules: &Mutex<Rules>) -> io::Result<()> {
    let mut engine = UnixStream::connect(real_socket())?;
    let replies = engine.try_clone()?;
    let back = client.try_clone()?;
    thread::spawn(move || relay_replies(replies, back));
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = client.read(&mut buffer)?;
        while rules.lock().unwrap().hung {
            thread::sleep(std::time::Duration::from_millis(10));
        }

        let rules = rules.lock().unwrap();
        if length == 0 || rules.down {
            return engine.shutdown(Shutdown::Both);
        }

        let mut request =
            String::from_utf8_lossy(&buffer[..length]).replace(STRONG_RUNTIME, PLAIN_RUNTIME);
        if let Some(field) = &rules.dropped_field {
            request = request.replace(&format!("\"{field}\""), &format!("\"_{}\"", &field[1..]));
        }
        engine.write_all(request.as_bytes())?;
    }
}

fn relay_replies(mut engine: UnixStream, mut client: UnixStream) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    while let Ok(length @ 1..) = engine.read(&mut buffer) {
        let reply = String::from_utf8_lossy(&buffer[..length]);
        client.write_all(reply.replace(PLAIN_RUNTIME, STRONG_RUNTIME).as_bytes())?;
    }
    client.shutdown(Shutdown::Both)
}
