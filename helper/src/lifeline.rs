//! Ends a step's services together with its worker, even while the daemon is dead.
//!
//! The worker's helper holds an abstract socket, which only the sandboxes on the same loopback can
//! see. Each service's helper connects to it. The kernel breaks those connections when it closes.

use std::{
    io::{self, Read},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    thread,
    time::{Duration, Instant},
};

const NAME: &str = "cordon-step";
/// The worker's sandbox is started first, but its helper may need a moment more.
const CONNECT_TIME: Duration = Duration::from_secs(30);

/// Opens the worker's end. The services live for as long as the result is kept.
pub fn hold() -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(NAME)?)
}

/// A service's end.
pub struct Lifeline(UnixStream);

impl Lifeline {
    /// Connects to the worker's helper.
    pub fn connect() -> io::Result<Self> {
        let address = SocketAddr::from_abstract_name(NAME)?;
        let gives_up = Instant::now() + CONNECT_TIME;
        let stream = loop {
            match UnixStream::connect_addr(&address) {
                Ok(stream) => break stream,
                Err(error) if Instant::now() > gives_up => return Err(error),
                Err(_) => thread::sleep(Duration::from_millis(4)),
            }
        };

        stream.set_nonblocking(true)?;
        Ok(Self(stream))
    }

    /// Returns true once the worker has ended.
    pub fn is_cut(&self) -> bool {
        let read = (&self.0).read(&mut [0]);
        !read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}
