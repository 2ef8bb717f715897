//! Runs a command that may fail, and keeps all that it printed.

use std::process::Command;

/// The outcome of a command that was allowed to fail.
pub struct Ran {
    /// The exit status.
    pub status: i32,
    /// All that the command wrote to standard output.
    pub stdout: String,
    /// All that the command wrote to standard error.
    pub stderr: String,
}

impl Ran {
    /// Runs a command to its end. It panics if a signal kills the command.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}
