//! Delivers the worker's output to the daemon, exactly once, also across a restart of the daemon.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    sync::atomic::{AtomicU8, Ordering},
    thread,
    time::{Duration, Instant},
};

use crate::wire::{MAX_FRAME, SOCKET};

/// More than a socket and the daemon's buffer hold, so whatever a dying daemon drops can be sent again.
const REPLAY: usize = 1 << 20;
/// Longer than the daemon may take to prepare a workspace.
const RELEASE_TIME: Duration = Duration::from_secs(30 * 60);

pub struct Link {
    stream: UnixStream,
    /// The latest output, and the offset of its first byte in the whole log.
    recent: Vec<u8>,
    start: u64,
}

impl Link {
    /// Waits for the daemon's first greeting, and returns the time that the worker may take.
    pub fn await_release() -> io::Result<(Self, Duration)> {
        let gives_up = Instant::now() + RELEASE_TIME;
        loop {
            match greet(&[], 0) {
                Ok((stream, time)) => {
                    return Ok((
                        Self {
                            stream,
                            recent: Vec::new(),
                            start: 0,
                        },
                        time,
                    ));
                }
                Err(error) if Instant::now() > gives_up => return Err(error),
                Err(_) => thread::sleep(Duration::from_millis(4)),
            }
        }
    }

    /// Returns when the daemon has stored all of `output`. While it is away, the worker's writes block.
    pub fn pump(mut self, mut output: impl Read, end: &AtomicU8) {
        let mut buffer = vec![0; MAX_FRAME];
        loop {
            match output.read(&mut buffer) {
                Ok(length @ 1..) => self.send(&buffer[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => break,
            }
        }
        while self.finish(end.load(Ordering::SeqCst)).is_err() {
            self.reconnect();
        }
    }

    fn send(&mut self, bytes: &[u8]) {
        if self.recent.len() > 2 * REPLAY {
            self.recent.drain(..REPLAY);
            self.start += REPLAY as u64;
        }
        self.recent.extend_from_slice(bytes);
        if write_frames(&mut self.stream, bytes).is_err() {
            self.reconnect();
        }
    }

    fn finish(&mut self, end: u8) -> io::Result<()> {
        self.stream.write_all(&[0, 0, 0, 0, end])?;
        self.stream.read_exact(&mut [0])
    }

    fn reconnect(&mut self) {
        loop {
            thread::sleep(Duration::from_millis(50));
            if let Ok((stream, _)) = greet(&self.recent, self.start) {
                self.stream = stream;
                return;
            }
        }
    }
}

/// Connects, and sends the part of `recent` that the daemon lacks.
fn greet(recent: &[u8], start: u64) -> io::Result<(UnixStream, Duration)> {
    let mut stream = UnixStream::connect(SOCKET)?;
    let stored = read_number(&mut stream)?;
    let time = Duration::from_millis(read_number(&mut stream)?);
    let from = stored.clamp(start, start + recent.len() as u64);
    stream.write_all(&from.to_be_bytes())?;
    write_frames(&mut stream, &recent[(from - start) as usize..])?;
    Ok((stream, time))
}

fn read_number(stream: &mut UnixStream) -> io::Result<u64> {
    let mut bytes = [0; 8];
    stream.read_exact(&mut bytes)?;
    Ok(u64::from_be_bytes(bytes))
}

fn write_frames(stream: &mut UnixStream, bytes: &[u8]) -> io::Result<()> {
    bytes.chunks(MAX_FRAME).try_for_each(|frame| {
        stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
    })
}
