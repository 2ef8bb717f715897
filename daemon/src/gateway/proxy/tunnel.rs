//! Runs a CONNECT tunnel, which carries TLS to the name that was allowed and nothing else.

use std::{
    io::{self, Cursor},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use http::Request;
use hyper::{body::Incoming, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::{domain::policy::egress::Destination, gateway::shared::IDLE_TIMEOUT};

const HELLO_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HELLO_BYTES: usize = 64 << 10;

/// The worker's end of a tunnel that has begun with TLS for the right name.
pub struct Tunnel {
    worker: TokioIo<Upgraded>,
    /// What has been read from the worker, and is still to be sent to the server.
    hello: Vec<u8>,
}

/// Takes over the worker's connection, and checks that it starts TLS with `destination`. The error
/// says why the tunnel is refused.
pub async fn accept(
    request: Request<Incoming>,
    destination: &Destination,
) -> Result<Tunnel, &'static str> {
    let upgraded = hyper::upgrade::on(request)
        .await
        .map_err(|_| "the worker hung up")?;
    let mut worker = TokioIo::new(upgraded);

    let Ok(Some(hello)) = timeout(HELLO_TIMEOUT, read_hello(&mut worker)).await else {
        return Err("the tunnel did not start with TLS");
    };

    // One address can serve many sites, and the server name chooses among them. TLS to a bare
    // address has no server name.
    let expected_name = match destination.address() {
        Some(_) => None,
        None => Some(destination.host.to_string()),
    };
    if hello.server_name != expected_name {
        return Err("the TLS server name is not the host that was asked for");
    }

    Ok(Tunnel {
        worker,
        hello: hello.bytes,
    })
}

impl Tunnel {
    /// Copies bytes both ways until both sides have closed, one fails, or the tunnel is idle.
    pub async fn carry(self, mut server: TcpStream) {
        let (from_worker, to_worker) = tokio::io::split(self.worker);
        let from_worker = Cursor::new(self.hello).chain(from_worker);
        let (from_server, to_server) = server.split();

        let was_active = AtomicBool::new(false);
        let both_ways = async {
            tokio::try_join!(
                copy(from_worker, to_server, &was_active),
                copy(from_server, to_worker, &was_active)
            )
        };

        tokio::select! {
            _ = both_ways => {}
            () = wait_until_idle(&was_active) => {}
        }
    }
}

/// The first message of a TLS client.
struct Hello {
    /// All that was read, which may go beyond the message.
    bytes: Vec<u8>,
    /// The name that the client asks for, in lower case.
    server_name: Option<String>,
}

/// Returns `None` if the worker sends anything but the start of TLS.
async fn read_hello(worker: &mut (impl AsyncRead + Unpin)) -> Option<Hello> {
    let mut acceptor = Acceptor::default();
    let mut bytes = Vec::new();
    let mut buffer = [0; 4096];

    while bytes.len() < MAX_HELLO_BYTES {
        let length = worker.read(&mut buffer).await.ok()?;
        if length == 0 {
            return None;
        }
        bytes.extend_from_slice(&buffer[..length]);

        let mut unparsed = &buffer[..length];
        while !unparsed.is_empty() {
            let taken = acceptor.read_tls(&mut unparsed).ok()?;
            if taken == 0 {
                return None;
            }
        }

        let accepted = acceptor.accept().ok()?;
        if let Some(accepted) = accepted {
            let server_name = accepted.client_hello().server_name().map(str::to_lowercase);
            return Some(Hello { bytes, server_name });
        }
    }
    None
}

/// Copies one direction to its end, and sets `was_active` whenever bytes pass.
async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    was_active: &AtomicBool,
) -> io::Result<()> {
    let mut buffer = vec![0; 128 << 10];

    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 {
            return to.shutdown().await;
        }

        to.write_all(&buffer[..length]).await?;
        was_active.store(true, Ordering::Relaxed);
    }
}

/// Returns after a whole period in which nothing set `was_active`.
async fn wait_until_idle(was_active: &AtomicBool) {
    loop {
        sleep(IDLE_TIMEOUT).await;

        let bytes_passed = was_active.swap(false, Ordering::Relaxed);
        if !bytes_passed {
            return;
        }
    }
}
