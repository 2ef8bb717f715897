//! Makes a [`Link`] from Unix sockets, for a helper that shares a directory with the daemon.
//!
//! The worker can reach those sockets too. So the daemon talks only to a caller that has the
//! helper's key. The `cordon_helper` crate describes the protocol.

use std::{
    fs::{self, File, Permissions},
    io,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use cordon_helper::{GATEWAY_SOCKET, Key, LOG_SOCKET, VERSION};
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use tokio::{
    io::AsyncReadExt,
    net::{UnixListener, UnixStream},
    time::timeout,
};
use tokio_stream::wrappers::UnixListenerStream;

use super::link::{Connections, Io, Link, LogStream};
use crate::{domain::ids::Digest, os::files::blocking};

/// A helper says hello as soon as it has connected. If it is too slow, it calls again.
const HELLO_TIME: Duration = Duration::from_secs(2);
/// How many callers may be saying hello at once. More callers wait in the socket's queue.
const MAX_CALLERS: usize = 16;

/// The sockets of one step, and the daemon's record of its helper's key.
#[derive(Clone)]
pub struct HelperSockets {
    /// The helper's working directory, which holds the sockets.
    pub directory: PathBuf,
    /// This file is empty until the helper's first hello, and then holds the digest of its key.
    /// A step from before helpers had keys has no such file.
    pub key_file: PathBuf,
}

impl HelperSockets {
    /// Records that a new helper will bring a key. Call this only while the step has no process.
    pub fn expect_a_new_key(&self) -> io::Result<()> {
        fs::write(&self.key_file, "")
    }

    /// Returns the link to the helper. Each socket is made when its part of the link is first used.
    pub fn link(self, cursor: u64, time: Duration) -> Link {
        Link {
            gateway: self.gateway_connections(),
            log: self.greet_the_helper(cursor, time).boxed(),
            backend: std::future::pending().boxed(),
        }
    }

    async fn greet_the_helper(self, cursor: u64, time: Duration) -> io::Result<LogStream> {
        let helper = self.accept_the_helper().await?;
        // Nothing else needs to call while this daemon lives.
        fs::remove_file(self.directory.join(LOG_SOCKET))?;
        LogStream::greet(Box::new(helper), cursor, time).await
    }

    /// Returns when the helper has called, and hangs up. The helper then calls again.
    pub async fn await_a_call(&self) -> io::Result<()> {
        self.listen(LOG_SOCKET)?.accept().await?;
        Ok(())
    }

    async fn accept_the_helper(&self) -> io::Result<UnixStream> {
        let listener = self.listen(LOG_SOCKET)?;
        // An earlier release started this step. Its helper says no hello.
        if !self.key_file.try_exists()? {
            return Ok(listener.accept().await?.0);
        }
        find_the_helper(UnixListenerStream::new(listener), &self.key_file).await
    }

    fn gateway_connections(&self) -> Connections {
        let sockets = self.clone();
        let listen = async move { sockets.listen(GATEWAY_SOCKET).map(UnixListenerStream::new) };
        stream::once(listen)
            .try_flatten()
            .map_ok(|connection| Box::new(connection) as Box<dyn Io>)
            .boxed()
    }

    /// Makes a socket that the helper's user can connect to. It replaces any earlier socket.
    pub fn listen(&self, name: &str) -> io::Result<UnixListener> {
        // A socket's address holds only 107 bytes, so the directory is named by its descriptor.
        let directory = File::open(&self.directory)?;
        let socket = PathBuf::from(format!("/proc/self/fd/{}/{name}", directory.as_raw_fd()));
        if socket.exists() {
            fs::remove_file(&socket)?;
        }

        let listener = UnixListener::bind(&socket)?;
        fs::set_permissions(&socket, Permissions::from_mode(0o666))?;
        Ok(listener)
    }
}

/// Returns the first of the `callers` whose key has the digest in `key_file`.
///
/// If that file is empty, the first key is taken, and its digest is stored.
pub async fn find_the_helper(
    callers: impl Stream<Item = io::Result<UnixStream>>,
    key_file: &Path,
) -> io::Result<UnixStream> {
    let known_digest = fs::read_to_string(key_file)?;
    let hellos = callers
        .map_ok(async |caller| Ok(read_hello(caller).await))
        .try_buffer_unordered(MAX_CALLERS);

    let mut hellos = pin!(hellos);
    while let Some(hello) = hellos.try_next().await? {
        let Some((caller, key)) = hello else { continue };
        let digest = Digest::of(key);

        // With no key on record the worker has not been released, so this is the helper.
        if known_digest.is_empty() {
            let file = key_file.to_owned();
            blocking(move || fs::write(file, digest.as_str())).await?;
            return Ok(caller);
        }
        if digest.as_str() == known_digest {
            return Ok(caller);
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

/// Returns the caller with the key that it gave, or `None` if it gave no proper hello in time.
async fn read_hello(mut caller: UnixStream) -> Option<(UnixStream, Key)> {
    let mut hello = [0; 1 + size_of::<Key>()];
    timeout(HELLO_TIME, caller.read_exact(&mut hello))
        .await
        .ok()?
        .ok()?;

    let [version, key @ ..] = hello;
    (version == VERSION).then_some((caller, key))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn sockets_in(directory: &TempDir) -> HelperSockets {
        HelperSockets {
            directory: directory.path().into(),
            key_file: directory.path().join("key"),
        }
    }

    /// Calls with this hello, and returns true if the daemon greets the caller.
    async fn is_greeted(sockets: &HelperSockets, hello: &[u8]) -> bool {
        let call = async {
            let socket = sockets.directory.join(LOG_SOCKET);
            let mut stream = UnixStream::connect(socket).await.unwrap();
            stream.write_all(hello).await.unwrap();
            stream.read_exact(&mut [0; 16]).await.is_ok()
        };
        tokio::select! {
            biased;
            _ = sockets.clone().link(0, Duration::ZERO).log => unreachable!("no offset is sent"),
            greeted = call => greeted,
        }
    }

    fn hello(key: u8) -> Vec<u8> {
        [&[VERSION][..], &[key; 32]].concat()
    }

    #[tokio::test]
    async fn a_helpers_first_key_is_the_only_key() {
        let directory = TempDir::new().unwrap();
        let sockets = sockets_in(&directory);
        sockets.expect_a_new_key().unwrap();
        assert!(is_greeted(&sockets, &hello(1)).await);

        assert!(!is_greeted(&sockets, &hello(2)).await);
        assert!(is_greeted(&sockets, &hello(1)).await);
    }

    #[tokio::test]
    async fn the_helper_of_an_earlier_release_is_greeted_without_a_hello() {
        let directory = TempDir::new().unwrap();
        assert!(is_greeted(&sockets_in(&directory), &[]).await);
    }
}
