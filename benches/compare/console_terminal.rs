//! The real console on a pseudo-terminal, with the time at which each frame arrived.

use std::{
    cell::Cell,
    fs,
    io::{Read, Write},
    process::Child,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use cordon_testkit::{PATIENCE, World};
use pty_process::{
    Size,
    blocking::{self, Command, Pty},
};

const ROWS: u16 = 24;
const COLUMNS: u16 = 80;
/// ratatui resets all attributes once, after a frame's last cell.
const END_OF_FRAME: &[u8] = b"\x1b[0m";

/// A running console, whose screen is emulated so that a benchmark can wait for text.
pub struct Console<'a> {
    /// When the process was started.
    pub started: Instant,
    process: Child,
    pty: Arc<Pty>,
    /// The console's output, cut at the end of each frame. A frame is timed as it is read, so that
    /// the time to emulate it is not counted.
    frames: Receiver<(Instant, Vec<u8>)>,
    emulator: vt100::Parser,
    peak_bytes: &'a Cell<u64>,
}

impl<'a> Console<'a> {
    /// Starts the console. When it is dropped, it raises `peak_bytes` to the most memory that it
    /// had resident.
    pub fn start(world: &World, peak_bytes: &'a Cell<u64>) -> Self {
        let (pty, other_end) = blocking::open().unwrap();
        pty.resize(Size::new(ROWS, COLUMNS)).unwrap();
        let pty = Arc::new(pty);

        let (sender, frames) = mpsc::channel();
        let source = pty.clone();
        thread::spawn(move || read_frames(&source, &sender));

        let command = Command::from(world.command(&[]))
            .env("LC_ALL", "C.UTF-8")
            .env_remove("NO_COLOR");
        let emulator = vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0);
        let started = Instant::now();
        let process = command.spawn(other_end).unwrap();
        Self {
            started,
            process,
            pty,
            frames,
            emulator,
            peak_bytes,
        }
    }

    /// Presses a key, and returns the time until the end of the first frame that shows `text`.
    #[track_caller]
    pub fn press(&mut self, key: &str, text: &str) -> Duration {
        assert!(
            !self.screen().contains(text),
            "{text:?} was there before the key:\n{}",
            self.screen()
        );

        let start = Instant::now();
        (&*self.pty).write_all(key.as_bytes()).unwrap();
        self.shows(text) - start
    }

    /// Waits for a frame that shows `text`, and returns when that frame arrived.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> Instant {
        let gives_up = Instant::now() + PATIENCE;
        loop {
            let (at, frame) = match self.frames.recv_timeout(gives_up - Instant::now()) {
                Ok(frame) => frame,
                Err(error) => panic!("no frame showed {text:?}: {error}\n{}", self.screen()),
            };
            self.emulator.process(&frame);
            if self.screen().contains(text) {
                return at;
            }
        }
    }

    /// Returns the size in bytes of the frames that nothing has waited for.
    pub fn unread(&self) -> usize {
        self.frames.try_iter().map(|(_, frame)| frame.len()).sum()
    }

    /// Returns the screen's text. Runs of spaces become one, since the width of a column depends on
    /// what is in it.
    fn screen(&self) -> String {
        let squeezed = |row: String| row.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        self.emulator
            .screen()
            .rows(0, COLUMNS)
            .map(squeezed)
            .collect()
    }
}

/// Sends each frame with the time at which it arrived, until the console or the receiver is gone.
fn read_frames(mut pty: &Pty, frames: &Sender<(Instant, Vec<u8>)>) {
    let mut buffer = vec![0; 1 << 16];
    let mut frame = Vec::new();

    while let Ok(length @ 1..) = pty.read(&mut buffer) {
        let at = Instant::now();
        for &byte in &buffer[..length] {
            frame.push(byte);
            if frame.ends_with(END_OF_FRAME) {
                let sent = frames.send((at, std::mem::take(&mut frame)));
                if sent.is_err() {
                    return;
                }
            }
        }
    }
}

impl Drop for Console<'_> {
    fn drop(&mut self) {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        self.process
            .kill()
            .and_then(|()| self.process.wait())
            .unwrap();
        if !thread::panicking() {
            let peak = status
                .lines()
                .find_map(|line| line.strip_prefix("VmHWM:"))
                .expect("it has exited");
            let kibibytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
            self.peak_bytes
                .set(self.peak_bytes.get().max(kibibytes << 10));
        }
    }
}
