//! A socket in front of the real engine, to make it fail without touching it.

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

/// A runtime that every Docker has, and a name of the same length that passes for a microVM's.
const PLAIN_RUNTIME: &str = "io.containerd.runc.v2";
pub const STRONG_RUNTIME: &str = "kata-in-name-only.v02";

pub struct EngineProxy {
    pub socket: PathBuf,
    rules: Arc<Mutex<Rules>>,
}

#[derive(Default)]
struct Rules {
    down: bool,
    hung: bool,
    dropped_field: Option<String>,
}

/// Which engine the tests run on. `private-engine.sh` says so, for all but the usual one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EngineKind {
    Docker,
    Gvisor,
    Podman,
    RootlessPodman,
}

impl EngineKind {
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

pub fn real_socket() -> PathBuf {
    env::var("DOCKER_HOST").map_or("/var/run/docker.sock".into(), |host| {
        host.trim_start_matches("unix://").into()
    })
}

/// Makes an image of a container, and returns its id. `docker commit` sends no body, which Podman refuses.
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

    /// While it is down, every request has its connection closed.
    pub fn set_down(&self, down: bool) {
        self.rules.lock().unwrap().down = down;
    }

    /// While it is hung, requests are held back.
    pub fn set_hung(&self, hung: bool) {
        self.rules.lock().unwrap().hung = hung;
    }

    /// Misspells a field of each request, so that the engine ignores it without a word.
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
    let (mut replies, mut back) = (engine.try_clone()?, client.try_clone()?);
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(length @ 1..) = replies.read(&mut buffer) {
            back.write_all(
                String::from_utf8_lossy(&buffer[..length])
                    .replace(PLAIN_RUNTIME, STRONG_RUNTIME)
                    .as_bytes(),
            )?;
        }
        back.shutdown(Shutdown::Both)
    });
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
