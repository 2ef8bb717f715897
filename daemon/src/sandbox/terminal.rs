//! The daemon's connection to an operator's shell.

use std::io;

pub use cordon_helper::terminal::Input as ShellInput;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf, split};

use super::link::Io;

const CHUNK_BYTES: usize = 32 << 10;

/// What a shell prints. All of it may be hostile.
pub struct Screen(ReadHalf<Box<dyn Io>>);

/// The way into a shell. The shell is killed once this and its [`Screen`] are dropped.
pub struct Keyboard(WriteHalf<Box<dyn Io>>);

/// Parts a stream from a shell's helper into its two directions.
pub(super) fn terminal_on(helper: Box<dyn Io>) -> (Screen, Keyboard) {
    let (output, input) = split(helper);
    (Screen(output), Keyboard(input))
}

impl Screen {
    /// Waits for more output. Returns `None` once the sandbox has ended.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let length = self.0.read_buf(&mut chunk).await.ok()?;
        (length > 0).then_some(chunk)
    }
}

impl Keyboard {
    /// Sends input. The first must be the terminal's size, which starts the shell.
    pub async fn send(&mut self, input: &ShellInput) -> io::Result<()> {
        self.0.write_all(&input.to_bytes()).await
    }
}
