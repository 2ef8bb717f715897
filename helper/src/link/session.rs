//! A byte stream that loses nothing when the connection under it breaks.
//!
//! On each new connection, both ends first send a `u64`: how many bytes they have received. Each
//! then goes on from the other's number. A frame is that number again, a `u32` length, and so many
//! bytes. An end keeps what it has sent until the other's number has passed it.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use crate::{
    lock::lock,
    wire::{ReadWire, invalid},
};

/// An end sends a frame at least this often, since proxies close a connection that is idle.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// The other end counts as out of reach once it has not been heard for this long.
const OUTAGE: Duration = Duration::from_secs(12);
/// A connection that is silent for this long is taken for broken.
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_FRAME: usize = 32 << 10;
/// A writer waits while this much is kept.
const MAX_KEPT: usize = 1 << 20;
/// An end tells its number once it has received this much more.
const WORTH_TELLING: u64 = 64 << 10;

/// One end of the stream.
#[derive(Default)]
pub struct Session {
    state: Mutex<State>,
    changed: Condvar,
}

/// Reads and writes a [`Session`]. Both wait while it has no connection. Only one port may read.
pub struct Port {
    session: Arc<Session>,
    unread: VecDeque<u8>,
}

#[derive(Default)]
struct State {
    /// What was written, and has not been confirmed.
    kept: VecDeque<u8>,
    /// The offset of the first byte of `kept`.
    confirmed: u64,
    received: u64,
    connection: Option<Arc<UnixStream>>,
    /// This goes up whenever a connection is given up. What then comes on that one is dropped.
    turn: u64,
    heard_at: Option<Instant>,
    outage_ended_at: Option<Instant>,
    is_closed: bool,
}

impl Session {
    /// Returns a means to read and write the stream.
    pub fn port(self: &Arc<Self>) -> Port {
        Port {
            session: self.clone(),
            unread: VecDeque::new(),
        }
    }

    /// Carries the stream on `connection`, until that breaks or another takes its place.
    ///
    /// An error of the kind `InvalidData` means that the other end has another session.
    pub fn carry_on(&self, connection: UnixStream) -> io::Result<()> {
        let connection = Arc::new(connection);
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;

        let mut state = lock(&self.state);
        self.hang_up(&mut state);
        let turn = state.turn;
        let received = state.received;
        drop(state);

        (&*connection).write_all(&received.to_be_bytes())?;
        let from = u64::from_be_bytes((&*connection).array()?);

        let mut state = lock(&self.state);
        if state.turn != turn || state.is_closed {
            return Ok(());
        }
        if !(state.confirmed..=state.end()).contains(&from) {
            return Err(invalid("the other end has another session"));
        }
        state.hear(from);
        state.connection = Some(connection.clone());
        self.changed.notify_all();
        drop(state);

        let sent = self.send_frames(&connection, turn, from);
        self.hang_up_on(turn);
        sent
    }

    /// Ends the stream for good.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        self.hang_up(&mut state);
    }

    /// Returns true if a connection carries the stream now.
    pub fn is_connected(&self) -> bool {
        lock(&self.state).connection.is_some()
    }

    /// Returns when the other end was last out of reach for long. That may be now.
    pub fn end_of_the_last_outage(&self) -> Option<Instant> {
        lock(&self.state).end_of_the_last_outage()
    }

    fn send_frames(&self, mut connection: &UnixStream, turn: u64, mut sent: u64) -> io::Result<()> {
        let mut told = 0;
        loop {
            let has_no_news = |state: &mut State| {
                state.turn == turn && state.end() == sent && state.received - told < WORTH_TELLING
            };
            let waited = self
                .changed
                .wait_timeout_while(lock(&self.state), HEARTBEAT, has_no_news);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if state.turn != turn {
                return Ok(());
            }

            told = state.received;
            let start = sent.saturating_sub(state.confirmed) as usize;
            let length = (state.kept.len() - start).min(MAX_FRAME);
            sent = state.confirmed + (start + length) as u64;

            let data = &state.kept.make_contiguous()[start..][..length];
            let frame = [
                &told.to_be_bytes()[..],
                &(length as u32).to_be_bytes(),
                data,
            ]
            .concat();
            drop(state);
            connection.write_all(&frame)?;
        }
    }

    /// Returns the bytes of the next frame, or `None` once the stream is closed.
    fn receive_frame(&self) -> Option<Vec<u8>> {
        loop {
            let state = self.wait_until(|state| state.connection.is_some());
            let connection = state.connection.clone()?;
            let turn = state.turn;
            drop(state);

            let Ok((confirmed, data)) = read_frame(&connection) else {
                self.hang_up_on(turn);
                continue;
            };
            let mut state = lock(&self.state);
            if state.turn == turn {
                state.hear(confirmed);
                state.received += data.len() as u64;
                self.changed.notify_all();
                return Some(data);
            }
        }
    }

    fn hang_up_on(&self, turn: u64) {
        let mut state = lock(&self.state);
        if state.turn == turn {
            self.hang_up(&mut state);
        }
    }

    fn hang_up(&self, state: &mut State) {
        if let Some(connection) = state.connection.take() {
            connection.shutdown(Shutdown::Both).ok();
        }
        state.turn += 1;
        self.changed.notify_all();
    }

    /// It also returns once the stream is closed.
    fn wait_until(&self, holds: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let must_wait = |state: &mut State| !state.is_closed && !holds(state);
        let waited = self.changed.wait_while(lock(&self.state), must_wait);
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_frame(mut connection: &UnixStream) -> io::Result<(u64, Vec<u8>)> {
    let confirmed = u64::from_be_bytes(connection.array()?);
    let length = u32::from_be_bytes(connection.array()?) as usize;
    if length > MAX_FRAME {
        return Err(invalid("a frame is too long"));
    }
    let mut data = vec![0; length];
    connection.read_exact(&mut data)?;
    Ok((confirmed, data))
}

impl State {
    fn end(&self) -> u64 {
        self.confirmed + self.kept.len() as u64
    }

    /// Takes the other end's number.
    fn hear(&mut self, confirmed: u64) {
        let confirmed = confirmed.clamp(self.confirmed, self.end());
        self.kept.drain(..(confirmed - self.confirmed) as usize);
        self.confirmed = confirmed;
        if self.kept.is_empty() {
            self.kept = VecDeque::new();
        }

        self.outage_ended_at = self.end_of_the_last_outage();
        self.heard_at = Some(Instant::now());
    }

    fn end_of_the_last_outage(&self) -> Option<Instant> {
        let is_out_of_reach = self.heard_at.is_some_and(|time| time.elapsed() > OUTAGE);
        is_out_of_reach.then(Instant::now).or(self.outage_ended_at)
    }
}

impl Read for Port {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.session.receive_frame() {
                Some(data) => self.unread = data.into(),
                None => return Ok(0),
            }
        }
        self.unread.read(buffer)
    }
}

impl Write for Port {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.session.wait_until(|state| state.kept.len() < MAX_KEPT);
        if state.is_closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        state.kept.extend(bytes);
        self.session.changed.notify_all();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
