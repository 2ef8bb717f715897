//! Runs the scanner over the source of large packages, to look for false alarms.

use std::{env, fs, path::PathBuf};

use memchr::memmem;

use super::Scanner;

/// These files of the packages' own tests hold a token of the real shape.
const WITH_A_TOKEN: [&str; 2] = [
    "tests/misc/auth_exchange_web_flow_code_test.rs",
    "transformers/testing_utils.py",
];

#[test]
#[ignore = "needs the packages: make test-secrets"]
fn ordinary_code_raises_no_alarm() {
    let root = PathBuf::from(env::var_os("CORDON_CORPUS").expect("CORDON_CORPUS is set"));
    let scanner = Scanner::new([]);
    let mut files = 0;
    let mut bytes = 0;
    let mut alarms = Vec::new();

    let mut pending = vec![root];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
            continue;
        }

        let text = fs::read(&path).unwrap();
        files += 1;
        bytes += text.len();
        let has_a_key = memmem::find(&text, b"-----BEGIN ").is_some();
        let has_a_token = WITH_A_TOKEN.iter().any(|file| path.ends_with(file));
        for hit in scanner.find(&text) {
            let is_true = if hit.what == "a private key" {
                has_a_key
            } else {
                has_a_token
            };
            if !is_true {
                alarms.push(format!("{} in {}", hit.what, path.display()));
            }
        }
    }

    println!("{files} files, {bytes} bytes");
    assert!(files > 10_000, "the packages are missing");
    assert!(alarms.is_empty(), "{}", alarms.join("\n"));
}
