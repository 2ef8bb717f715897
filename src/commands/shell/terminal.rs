//! Passes the operator's keys and the terminal's size on to a shell.

use std::{
    io::{self, IsTerminal, Read},
    thread,
};

use cordon_proto::v1::{ShellInput, TerminalSize, shell_input::Input};
use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot},
};

/// Ctrl-] three times in a row leaves a shell that no longer obeys.
const ESCAPE_KEY: u8 = 0x1d;
const ESCAPE_PRESSES: usize = 3;

/// The operator's terminal, in raw mode until this is dropped.
pub struct RawMode(Termios);

/// Returns the terminal's size, if both standard input and standard output are a terminal.
pub fn size() -> Option<TerminalSize> {
    if !io::stdin().is_terminal() {
        return None;
    }
    let size = termios::tcgetwinsize(io::stdout()).ok()?;

    // A terminal that nobody has given a size has zeros.
    let or = |found: u16, usual| if found == 0 { usual } else { found.into() };
    Some(TerminalSize {
        rows: or(size.ws_row, 24),
        columns: or(size.ws_col, 80),
    })
}

impl RawMode {
    /// Makes every key go to the shell, Ctrl-C among them.
    pub fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // What was typed for the sandbox must not reach the operator's own shell.
        termios::tcflush(io::stdin(), QueueSelector::IFlush).ok();
        // After a hang-up there is nothing to restore.
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0).ok();
    }
}

/// Sends standard input to the shell. On a terminal, `escaped` hears of the keys that leave it.
pub fn pass_input_on(shell: mpsc::Sender<ShellInput>, escaped: Option<oneshot::Sender<()>>) {
    thread::spawn(move || {
        let mut buffer = vec![0; 16 << 10];
        let mut presses = 0;
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
            for byte in &buffer[..length] {
                presses = if *byte == ESCAPE_KEY { presses + 1 } else { 0 };
                if escaped.is_some() && presses >= ESCAPE_PRESSES {
                    return escaped.map(|escaped| escaped.send(()).ok());
                }
            }

            let typed = message(Input::Data(buffer[..length].into()));
            shell.blocking_send(typed).ok()?;
        }
        shell.blocking_send(message(Input::End(true))).ok()?;
        None
    });
}

/// Tells the shell of each new size of the terminal.
pub fn pass_sizes_on(shell: mpsc::Sender<ShellInput>) -> io::Result<()> {
    let mut resized = signal(SignalKind::window_change())?;
    tokio::spawn(async move {
        // The size may have changed while the sandbox was being made.
        while let Some(size) = size() {
            shell.send(message(Input::Resize(size))).await.ok()?;
            resized.recv().await?;
        }
        Some(())
    });
    Ok(())
}

/// Wraps input in its message.
pub fn message(input: Input) -> ShellInput {
    ShellInput { input: Some(input) }
}
