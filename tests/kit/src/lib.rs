//! What the end-to-end tests and the benchmarks share. Start with [`World`], which runs a real
//! daemon against a stand-in for GitHub.
//!
//! Every server here listens on loopback or on a Unix socket. Every function panics when something
//! is not as expected, so that a test needs no error handling.

pub mod cloud;
mod cluster;
pub mod databases;
mod engine;
mod fake_limits;
mod gitea;
pub mod github;
mod guests;
mod host;
mod jobs;
mod machine;
pub mod manual;
pub mod model;
pub mod projects;
mod ran;
mod repo;
mod terminal;
mod world;

use std::{
    cell::Cell,
    process::Command,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

pub use cluster::{ApiProxy, cluster_file, kubectl};
pub use engine::{EngineKind, EngineProxy, STRONG_RUNTIME, commit};
pub use fake_limits::start_fake_limits_proxy;
pub use gitea::Gitea;
pub use guests::KERNEL;
pub use host::{Clock, SmallDisk};
pub use machine::Machine;
pub use ran::Ran;
pub use repo::Repo;
pub use terminal::Terminal;
pub use world::World;

/// How long a test waits for a condition. It is far longer than anything takes, and serves only to
/// turn a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(90);

thread_local! {
    static THIS_TESTS_PATIENCE: Cell<Duration> = const { Cell::new(PATIENCE) };
}

/// Makes the calling test wait five times as long, since its work takes a minute on a busy machine.
pub fn be_patient() {
    THIS_TESTS_PATIENCE.set(PATIENCE * 5);
}

/// The id of an image with BusyBox and git, which is built on first use. Without a container
/// engine, every test that needs the image fails.
pub static IMAGE: LazyLock<String> =
    LazyLock::new(|| run(Command::new("sh").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/image.sh"))));

/// Returns the id of a small image for a service, with these lines of a Dockerfile on top.
pub fn service_image(instructions: &[&str]) -> String {
    // Two tests must not import the same image at once, since the second would take its tag.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/service-image.sh");
    run(Command::new("sh").arg(script).args(instructions))
}

/// Calls `probe` until it returns `Ok`, and returns that value. If the wait times out, the panic
/// shows the last `Err`.
#[track_caller]
pub fn eventually<T>(mut probe: impl FnMut() -> Result<T, String>) -> T {
    let (patience, pause) = match std::env::var_os("CORDON_TEST_EMULATED") {
        // Each probe may start a program, which takes an emulated host's whole processor.
        Some(_) => (PATIENCE * 5, Duration::from_secs(1)),
        None => (THIS_TESTS_PATIENCE.get(), Duration::from_millis(25)),
    };
    let gives_up = Instant::now() + patience;
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) => assert!(
                Instant::now() < gives_up,
                "gave up waiting. Last seen: {seen}"
            ),
        }
        thread::sleep(pause);
    }
}

/// Waits until `condition` is true.
#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    eventually(|| {
        if condition() {
            Ok(())
        } else {
            Err("the condition was false".into())
        }
    });
}

/// Calls `text` until what it returns contains `wanted`, and returns that whole text.
#[track_caller]
pub fn until_it_says(wanted: &str, mut text: impl FnMut() -> String) -> String {
    eventually(|| match text() {
        text if text.contains(wanted) => Ok(text),
        text => Err(text),
    })
}

/// Runs a command that must succeed, and returns its output without the last line ending.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );

    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

/// Runs a `docker` command that must succeed, and returns its output.
#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    run(Command::new("docker").args(arguments))
}

/// Asserts that the first argument, a text or a JSON value, contains each of the other arguments.
#[macro_export]
macro_rules! assert_says {
    ($text:expr, $($wanted:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$wanted.to_string()), "{:?} is not in:\n{text}", $wanted);)+
    }};
}
