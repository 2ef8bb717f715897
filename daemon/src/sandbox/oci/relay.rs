//! Carries a worker's connections to its services, where they cannot share a loopback.
//!
//! Under gVisor each container has a network stack of its own, and can only dial the host's
//! sockets. So both ends dial the daemon. The `cordon_helper` crate describes the protocol.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    sync::Arc,
};

use cordon_helper::services::{PORTS_FILE, SERVICE_SOCKET};
use futures_util::TryStreamExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{UnixListener, UnixStream},
    sync::Mutex,
};
use tokio_stream::wrappers::UnixListenerStream;

use crate::sandbox::helper_socket::HelperSockets;

/// How many connections of one step are carried at once. More wait in the socket's queue.
const MAX_CONNECTIONS: usize = 256;

/// The relay of one step.
pub struct Relay {
    from_the_worker: UnixListener,
    by_port: BTreeMap<u16, Arc<Mutex<ServiceLine>>>,
}

/// The way to one service's helper.
struct ServiceLine {
    listener: UnixListener,
    /// A call of that helper's which has no connection to carry yet.
    waiting: Option<UnixStream>,
}

impl Relay {
    /// Learns the ports of the `services`, and lists them for the worker's helper.
    pub async fn open(worker: &HelperSockets, services: &[HelperSockets]) -> io::Result<Self> {
        let mut by_port = BTreeMap::new();
        for sockets in services {
            let listener = sockets.listen(SERVICE_SOCKET)?;
            let (call, ports) = accept_an_offer(&listener).await?;

            let waiting = Some(call);
            let line = Arc::new(Mutex::new(ServiceLine { listener, waiting }));
            by_port.extend(ports.into_iter().map(|port| (port, line.clone())));
        }

        let ports: String = by_port.keys().map(|port| format!("{port}\n")).collect();
        let file = worker.directory.join(PORTS_FILE);
        fs::write(&file, ports)?;
        fs::set_permissions(file, Permissions::from_mode(0o644))?;

        Ok(Self {
            from_the_worker: worker.listen(SERVICE_SOCKET)?,
            by_port,
        })
    }

    /// Carries connections until no more can be accepted, and returns the reason.
    pub async fn serve(self) -> io::Error {
        let by_port = &self.by_port;
        let serving = UnixListenerStream::new(self.from_the_worker).try_for_each_concurrent(
            MAX_CONNECTIONS,
            |connection| async move {
                // A connection that breaks is the business of its two ends alone.
                carry(connection, by_port).await.ok();
                Ok(())
            },
        );
        let ended = serving.await.err();
        ended.unwrap_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}

async fn carry(
    mut worker: UnixStream,
    by_port: &BTreeMap<u16, Arc<Mutex<ServiceLine>>>,
) -> io::Result<()> {
    let port = worker.read_u16().await?;
    let line = by_port.get(&port).ok_or(io::ErrorKind::NotFound)?;

    let mut service = {
        let mut line = line.lock().await;
        match line.waiting.take() {
            Some(call) => call,
            None => accept_an_offer(&line.listener).await?.0,
        }
    };
    service.write_u16(port).await?;
    copy_bidirectional(&mut worker, &mut service).await?;
    Ok(())
}

async fn accept_an_offer(listener: &UnixListener) -> io::Result<(UnixStream, Vec<u16>)> {
    let (mut call, _) = listener.accept().await?;
    let mut ports = Vec::new();
    for _ in 0..call.read_u16().await? {
        ports.push(call.read_u16().await?);
    }
    Ok((call, ports))
}
