//! Divides one port into streams, none of which can hold up another.
//!
//! A frame is a byte for its kind, and two `u32`: the id of a stream, and a number. Only a frame of
//! data has more, and its number is the length of that. A side may send [`WINDOW`] bytes ahead on
//! each stream, and gets credit as they are passed on. So what a hostile guest can make the monitor
//! hold is at most twice that, for each of [`MAX_STREAMS`].

use std::{
    collections::{HashMap, VecDeque},
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

use super::words::{Target, Verdict};
use crate::{
    lock::lock,
    wire::{ReadWire, invalid},
};

/// How many bytes of one stream may be on their way. With the buffers of the sockets at both ends,
/// this is less than a helper keeps of its log to send again.
pub const WINDOW: usize = 128 << 10;
/// How many streams may be open at once. An honest guest stays far below this.
pub const MAX_STREAMS: usize = 384;
/// A guest's serial driver sends no more at once, with the head of the frame.
const MAX_DATA: usize = (32 << 10) - HEAD;
const HEAD: usize = 9;

const OPEN: u8 = 0xf1;
const DATA: u8 = 0xf2;
const CREDIT: u8 = 0xf3;
/// The sender has no more data for the stream.
const CLOSE: u8 = 0xf4;
/// The sender can pass no more of the stream's data on.
const RESET: u8 = 0xf5;
const ENDED: u8 = 0xf6;
const STOP: u8 = 0xf7;

/// One end of the link.
pub struct Link {
    port: Mutex<Box<dyn Write + Send>>,
    streams: Mutex<HashMap<u32, Arc<Shared>>>,
    last_id: Mutex<u32>,
    window_for_files: usize,
}

/// What the other end says, besides the data of streams.
pub enum Event {
    /// The guest has opened a stream.
    Opened(Stream, Target),
    /// The guest's sandbox with this number has ended.
    Ended(usize, Verdict),
    /// The guest is asked to stop its worker. From a pod, this says that the cluster has asked.
    Stop,
}

/// One stream. It is open until [`Stream::join`] returns.
pub struct Stream {
    link: Arc<Link>,
    id: u32,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    window: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    received: VecDeque<u8>,
    /// The bytes that were sent, and for which no credit has come.
    unacknowledged: usize,
    is_closed: bool,
    is_reset: bool,
}

impl Link {
    /// Makes an end that writes to `port`. Call [`Self::receive`] to read.
    pub fn new(port: impl Write + Send + 'static) -> Arc<Self> {
        Self::with_window_for_files(port, WINDOW)
    }

    /// Makes an end whose streams of files may send more ahead. Both ends must agree on that.
    pub fn with_window_for_files(port: impl Write + Send + 'static, window: usize) -> Arc<Self> {
        Arc::new(Self {
            window_for_files: window,
            port: Mutex::new(Box::new(port)),
            streams: Mutex::default(),
            last_id: Mutex::default(),
        })
    }

    /// Opens a stream. Only a guest may.
    pub fn open(self: &Arc<Self>, target: Target) -> io::Result<Stream> {
        let id = {
            let mut last_id = lock(&self.last_id);
            *last_id = last_id.wrapping_add(1);
            *last_id
        };
        let stream = self.add_stream(id, target)?;
        self.send(OPEN, id, target.to_number(), &[])?;
        Ok(stream)
    }

    /// Tells the monitor how a sandbox ended. The end of the worker's is the end of the guest.
    pub fn send_verdict(&self, sandbox: usize, verdict: Verdict) -> io::Result<()> {
        let number = u16::from_be_bytes(verdict.to_bytes());
        self.send(ENDED, sandbox as u32, number.into(), &[])
    }

    /// Asks the guest to save its files and to end.
    pub fn send_stop(&self) -> io::Result<()> {
        self.send(STOP, 0, 0, &[])
    }

    /// Ends every stream. Call this once the port has ended.
    pub fn close(&self) {
        for stream in lock(&self.streams).values() {
            let mut state = lock(&stream.state);
            state.is_closed = true;
            state.is_reset = true;
            stream.changed.notify_all();
        }
    }

    /// Returns true if no stream is open.
    pub fn is_idle(&self) -> bool {
        lock(&self.streams).is_empty()
    }

    /// Reads frames up to the next event. It never waits for anything but `port`.
    ///
    /// An error of the kind `InvalidData` means that the other end broke the rules.
    pub fn receive(self: &Arc<Self>, port: &mut impl Read) -> io::Result<Event> {
        loop {
            let [kind] = port.array()?;
            if !(OPEN..=STOP).contains(&kind) {
                return Err(invalid("the kind of a frame is unknown"));
            }
            let id = u32::from_be_bytes(port.array()?);
            let number = u32::from_be_bytes(port.array()?);

            match kind {
                OPEN => {
                    let target = Target::from_number(number);
                    let target = target.ok_or_else(|| invalid("the target is unknown"))?;
                    return Ok(Event::Opened(self.add_stream(id, target)?, target));
                }
                ENDED => {
                    let verdict = Verdict::from_bytes(&number.to_be_bytes()[2..]);
                    let verdict = verdict.ok_or_else(|| invalid("the verdict is unknown"))?;
                    return Ok(Event::Ended(id as usize, verdict));
                }
                STOP => return Ok(Event::Stop),
                _ => self.receive_for_a_stream(kind, id, number as usize, port)?,
            }
        }
    }

    fn receive_for_a_stream(
        &self,
        kind: u8,
        id: u32,
        number: usize,
        port: &mut impl Read,
    ) -> io::Result<()> {
        let mut data = Vec::new();
        if kind == DATA {
            if number > MAX_DATA {
                return Err(invalid("a frame is too long"));
            }
            data.resize(number, 0);
            port.read_exact(&mut data)?;
        }

        let Some(stream) = lock(&self.streams).get(&id).cloned() else {
            // Credit and a reset can cross the end of their stream. Data cannot.
            return match kind {
                CREDIT | RESET => Ok(()),
                _ => Err(invalid("the stream is not open")),
            };
        };

        let mut state = lock(&stream.state);
        match kind {
            DATA if state.is_closed || state.received.len() + number > stream.window => {
                return Err(invalid("a stream has more data than it may"));
            }
            DATA => state.received.extend(data),
            CREDIT => state.unacknowledged = state.unacknowledged.saturating_sub(number),
            CLOSE => state.is_closed = true,
            _ => state.is_reset = true,
        }
        stream.changed.notify_all();
        Ok(())
    }

    fn add_stream(self: &Arc<Self>, id: u32, target: Target) -> io::Result<Stream> {
        let mut streams = lock(&self.streams);
        if streams.len() >= MAX_STREAMS || streams.contains_key(&id) {
            return Err(invalid("a stream cannot be opened"));
        }
        let window = match target {
            Target::Files => self.window_for_files,
            Target::Gateway | Target::Terminal | Target::Log(_) => WINDOW,
        };
        let shared = Arc::new(Shared {
            window,
            ..Shared::default()
        });
        streams.insert(id, shared.clone());
        Ok(Stream {
            link: self.clone(),
            id,
            shared,
        })
    }

    fn send(&self, kind: u8, id: u32, number: u32, data: &[u8]) -> io::Result<()> {
        let frame = [&[kind][..], &id.to_be_bytes(), &number.to_be_bytes(), data].concat();
        lock(&self.port).write_all(&frame)
    }
}

impl Stream {
    /// Copies between the stream and `socket` in both directions, until both have ended.
    ///
    /// `socket` is shut down as `at_the_end` says when the other end has no more data.
    pub fn join(self, socket: &UnixStream, at_the_end: Shutdown) -> io::Result<()> {
        let joined = thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || self.send_from(socket))?;
            self.pass_on_to(socket, at_the_end)
        });
        lock(&self.link.streams).remove(&self.id);
        joined
    }

    fn send_from(&self, mut socket: &UnixStream) -> io::Result<()> {
        let mut buffer = vec![0; MAX_DATA];
        while let Ok(length @ 1..) = socket.read(&mut buffer) {
            let may_go_on = |state: &State| {
                state.is_reset || state.unacknowledged + length <= self.shared.window
            };
            let mut state = self.wait_until(may_go_on);
            if state.is_reset {
                socket.shutdown(Shutdown::Read).ok();
                break;
            }
            state.unacknowledged += length;
            drop(state);
            self.link
                .send(DATA, self.id, length as u32, &buffer[..length])?;
        }
        self.link.send(CLOSE, self.id, 0, &[])
    }

    fn pass_on_to(&self, mut socket: &UnixStream, at_the_end: Shutdown) -> io::Result<()> {
        let mut credit = 0;
        let mut is_broken = false;
        loop {
            let mut state = self.wait_until(|state| state.is_closed || !state.received.is_empty());
            let data = Vec::from(std::mem::take(&mut state.received));
            drop(state);
            if data.is_empty() {
                socket.shutdown(at_the_end).ok();
                return Ok(());
            }

            if !is_broken && socket.write_all(&data).is_err() {
                is_broken = true;
                self.link.send(RESET, self.id, 0, &[]).ok();
            }
            credit += data.len();
            if credit >= WINDOW / 4 {
                // If the port has ended, the socket must still be shut down.
                self.link.send(CREDIT, self.id, credit as u32, &[]).ok();
                credit = 0;
            }
        }
    }

    fn wait_until(&self, holds: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = lock(&self.shared.state);
        let waited = self.shared.changed.wait_while(state, |state| !holds(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}
