//! Everything here listens on loopback or a Unix socket, and panics when something is not as expected.

mod engine;
mod gitea;
pub mod github;
mod host;
mod machine;
pub mod manual;
pub mod model;
mod pretence;
mod repo;
mod terminal;
mod world;

use std::{
    process::Command,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

pub use engine::{EngineKind, EngineProxy, STRONG_RUNTIME, commit};
pub use gitea::Gitea;
pub use host::{Clock, SmallDisk};
pub use machine::Machine;
pub use pretence::pretend_limits_hold;
pub use repo::Repo;
pub use terminal::Terminal;
pub use world::{Ran, World};

/// Far longer than anything takes. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// The id of an image with BusyBox and git. Without an engine, every test that needs it fails.
pub static IMAGE: LazyLock<String> =
    LazyLock::new(|| run(Command::new("sh").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/image.sh"))));

/// Waits for `probe` to give `Ok`. Its last `Err` is shown if it never does.
#[track_caller]
pub fn eventually<T>(mut probe: impl FnMut() -> Result<T, String>) -> T {
    let gives_up = Instant::now() + PATIENCE;
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) => assert!(
                Instant::now() < gives_up,
                "gave up waiting. Last seen: {seen}"
            ),
        }
        thread::sleep(Duration::from_millis(25));
    }
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    eventually(|| {
        condition()
            .then_some(())
            .ok_or_else(|| "the condition was false".into())
    });
}

/// Waits for some text to hold `wanted`, and returns all of it.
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

#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    run(Command::new("docker").args(arguments))
}

/// Asserts that some text, or a JSON value, holds each of the others.
#[macro_export]
macro_rules! assert_says {
    ($text:expr, $($wanted:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$wanted.to_string()), "{:?} is not in:\n{text}", $wanted);)+
    }};
}
