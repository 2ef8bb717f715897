//! Delivers the worker's output to the daemon exactly once, also across a restart of the daemon.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    thread,
    time::{Duration, Instant},
};

use cordon_helper::{Key, LOG_SOCKET, MAX_FRAME, Report, VERSION};

use crate::sockets;

/// How much output is kept, at least, to send again.
/// It is more than a socket and the daemon's buffer hold, which is what a dying daemon can lose.
const REPLAY: usize = 1 << 20;
/// How long the helper waits for its release. It is longer than a checkout and `setup` may take.
pub const RELEASE_TIME: Duration = Duration::from_hours(2);
/// After waiting this long for its release, the helper calls less often.
const EAGER_TIME: Duration = Duration::from_secs(5);

/// The helper's end of the log's stream.
pub struct LogSender {
    stream: UnixStream,
    key: Key,
    /// The latest output.
    recent: Vec<u8>,
    /// The offset of the first byte of `recent` in the whole log.
    start: u64,
}

impl LogSender {
    /// Waits for the daemon's first greeting, and also returns the time that the worker may take.
    pub fn await_release() -> io::Result<(Self, Duration)> {
        let mut key = Key::default();
        File::open("/dev/urandom")?.read_exact(&mut key)?;

        let began = Instant::now();
        let (stream, time) = loop {
            match dial(&key, &[], 0) {
                Ok(greeted) => break greeted,
                Err(error) if began.elapsed() > RELEASE_TIME => return Err(error),
                Err(_) if began.elapsed() > EAGER_TIME => thread::sleep(Duration::from_millis(25)),
                Err(_) => thread::sleep(Duration::from_millis(4)),
            }
        };

        let sender = Self {
            stream,
            key,
            recent: Vec::new(),
            start: 0,
        };
        Ok((sender, time))
    }

    /// Sends `output` to its end, and then the report. Returns when the daemon has stored it all.
    ///
    /// While the daemon is away, nothing is read, so the worker's writes block.
    pub fn send_all(mut self, mut output: impl Read, report: fn() -> Report) {
        let mut buffer = vec![0; MAX_FRAME];
        loop {
            match output.read(&mut buffer) {
                Ok(length @ 1..) => self.send(&buffer[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => break,
            }
        }

        self.end_with(report());
    }

    /// Sends a report, and returns when the daemon has stored the log up to there.
    pub fn end_with(&mut self, report: Report) {
        while self.finish(report).is_err() {
            self.reconnect();
        }
    }

    /// Sends a piece of output.
    pub fn send(&mut self, bytes: &[u8]) {
        if self.recent.len() > 2 * REPLAY {
            self.recent.drain(..REPLAY);
            self.start += REPLAY as u64;
        }
        self.recent.extend_from_slice(bytes);

        if write_frames(&mut self.stream, bytes).is_err() {
            self.reconnect();
        }
    }

    fn finish(&mut self, report: Report) -> io::Result<()> {
        self.stream.write_all(&[0, 0, 0, 0, report as u8])?;
        self.stream.read_exact(&mut [0])
    }

    /// Calls until a daemon answers, and returns the time in its greeting.
    pub fn reconnect(&mut self) -> Duration {
        loop {
            thread::sleep(Duration::from_millis(50));
            if let Ok((stream, time)) = dial(&self.key, &self.recent, self.start) {
                self.stream = stream;
                return time;
            }
        }
    }
}

/// Connects, says hello, and sends the part of `recent` that the daemon lacks.
fn dial(key: &Key, recent: &[u8], start: u64) -> io::Result<(UnixStream, Duration)> {
    let mut stream = sockets::connect(LOG_SOCKET)?;
    stream.write_all(&[&[VERSION][..], key].concat())?;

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
    for frame in bytes.chunks(MAX_FRAME) {
        let length = (frame.len() as u32).to_be_bytes();
        stream.write_all(&[&length, frame].concat())?;
    }
    Ok(())
}
