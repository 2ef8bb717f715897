//! Runs the fuzz target that `CORDON_FUZZ_TARGET` names.
//!
//! All targets are in one program, so that it is linked once.

#![no_main]

use std::sync::LazyLock;

use cordon_console::{
    describe,
    text::{Decoder, fit, is_unsafe, visible, wrap},
};
use cordon_daemon::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("CORDON_FUZZ_TARGET").expect("run `make fuzz`");
    let mut all = TARGETS
        .into_iter()
        .chain([("terminal", terminal as Target)]);
    let found = all.find(|(known, _)| *known == name);
    let (_name, target) = found.expect("there is no such target");
    target
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

/// Nothing that the console shows has a character that could control the terminal.
fn terminal(bytes: &[u8]) {
    let mut decoder = Decoder::default();
    let log: String = bytes.chunks(5).map(|chunk| decoder.push(chunk)).collect();

    let text = String::from_utf8_lossy(bytes);
    let line = visible(&text);
    let diff: String = describe::diff(&text)
        .iter()
        .map(|line| line.text())
        .collect();

    for shown in [
        &(log + &decoder.finish()),
        &diff,
        &fit(&line, 9),
        wrap(&line, 9),
    ] {
        assert!(
            !shown.chars().any(|c| c != '\n' && is_unsafe(c)),
            "{shown:?}"
        );
    }
}
