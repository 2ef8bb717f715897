//! Finds the sockets at which a helper calls the daemon.
//!
//! They are usually files in the helper's working directory. In a pod they are the keeper's, and
//! have abstract names, which work between containers under every runtime.

use std::{
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    sync::atomic::{AtomicBool, Ordering},
};

static ARE_THE_KEEPERS: AtomicBool = AtomicBool::new(false);

/// Makes [`connect`] call the keeper from now on.
pub fn use_the_keepers() {
    ARE_THE_KEEPERS.store(true, Ordering::SeqCst);
}

/// Connects to the socket with this name.
pub fn connect(name: &str) -> io::Result<UnixStream> {
    if ARE_THE_KEEPERS.load(Ordering::SeqCst) {
        return UnixStream::connect_addr(&of_the_keeper(name)?);
    }
    UnixStream::connect(name)
}

/// Makes the keeper's socket with this name.
pub fn listen_as_the_keeper(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&of_the_keeper(name)?)
}

fn of_the_keeper(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("cordon/{name}"))
}
