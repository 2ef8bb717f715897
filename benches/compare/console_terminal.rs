//! The real console on a pseudo-terminal, with the time at which each frame arrived.

use std::{
    cell::Cell,
    fs,
    io::{Read, Write},
    process::Child,
    sync::{
        Arc,
        mpsc::{self, Receiver},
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

pub struct Console<'a> {
    pub started: Instant,
    process: Child,
    pty: Arc<Pty>,
    /// Each ends where a frame does. They are timed as they are read, so that emulating them is not counted.
    frames: Receiver<(Instant, Vec<u8>)>,
    emulator: vt100::Parser,
    peak_bytes: &'a Cell<u64>,
}

impl<'a> Console<'a> {
    /// When it is dropped, it raises `peak_bytes` to the most that it had resident.
    pub fn start(world: &World, peak_bytes: &'a Cell<u64>) -> Self {
        let (pty, other_end) = blocking::open().unwrap();
        pty.resize(Size::new(ROWS, COLUMNS)).unwrap();
        let (pty, (sender, frames)) = (Arc::new(pty), mpsc::channel());
        let source = pty.clone();
        thread::spawn(move || {
            let (mut buffer, mut frame) = (vec![0; 1 << 16], Vec::new());
            while let Ok(length @ 1..) = (&*source).read(&mut buffer) {
                let at = Instant::now();
                for &byte in &buffer[..length] {
                    frame.push(byte);
                    if frame.ends_with(END_OF_FRAME)
                        && sender.send((at, std::mem::take(&mut frame))).is_err()
                    {
                        return;
                    }
                }
            }
        });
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

    /// The time from the key to the end of the first frame that shows the text.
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

    /// The bytes of the frames that nothing has waited for.
    pub fn unread(&self) -> usize {
        self.frames.try_iter().map(|(_, frame)| frame.len()).sum()
    }

    /// Runs of spaces become one, since the widths of columns depend on what is in them.
    fn screen(&self) -> String {
        let squeezed = |row: String| row.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        self.emulator
            .screen()
            .rows(0, COLUMNS)
            .map(squeezed)
            .collect()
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
