//! A CONNECT tunnel. It carries TLS to the name that was allowed, and nothing else.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use http::Request;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::{Gateway, IDLE, decision};
use crate::domain::policy::egress::Destination;

const HELLO_TIME: Duration = Duration::from_secs(30);
const MAX_HELLO: usize = 64 << 10;

/// The error is why the tunnel was refused.
pub async fn carry(
    gateway: &Gateway,
    request: Request<Incoming>,
    mut server: TcpStream,
    destination: &Destination,
) -> Result<(), &'static str> {
    let mut worker = TokioIo::new(
        hyper::upgrade::on(request)
            .await
            .map_err(|_| "the worker hung up")?,
    );
    let (hello, name) = timeout(HELLO_TIME, read_hello(&mut worker))
        .await
        .ok()
        .flatten()
        .ok_or("the tunnel did not start with TLS")?;
    // One address can serve many sites, and this name chooses among them.
    let expected = destination
        .address()
        .is_none()
        .then(|| destination.host.to_string());
    if name.map(|name| name.to_lowercase()) != expected {
        return Err("the TLS server name is not the host that was asked for");
    }
    gateway
        .evidence
        .add(decision(&destination.to_string(), None));

    let active = AtomicBool::new(false);
    let ((from_worker, to_worker), (from_server, to_server)) =
        (tokio::io::split(worker), server.split());
    let both = async {
        tokio::try_join!(
            pump(hello.chain(from_worker), to_server, &active),
            pump(from_server, to_worker, &active)
        )
    };
    let idle = async {
        tokio::time::sleep(IDLE).await;
        while active.swap(false, Ordering::Relaxed) {
            tokio::time::sleep(IDLE).await;
        }
    };
    tokio::select! {
        _ = both => {}
        () = idle => {}
    }
    Ok(())
}

/// The bytes that were read, and the server name in them.
async fn read_hello(
    worker: &mut (impl AsyncRead + Unpin),
) -> Option<(io::Cursor<Vec<u8>>, Option<String>)> {
    let (mut acceptor, mut bytes) = (Acceptor::default(), Vec::new());
    let mut buffer = [0; 4096];
    while bytes.len() < MAX_HELLO {
        let length = worker
            .read(&mut buffer)
            .await
            .ok()
            .filter(|length| *length > 0)?;
        bytes.extend_from_slice(&buffer[..length]);
        let mut fresh = &buffer[..length];
        while !fresh.is_empty() {
            acceptor
                .read_tls(&mut fresh)
                .ok()
                .filter(|taken| *taken > 0)?;
        }
        if let Some(accepted) = acceptor.accept().ok()? {
            return Some((
                io::Cursor::new(bytes),
                accepted.client_hello().server_name().map(Into::into),
            ));
        }
    }
    None
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    active: &AtomicBool,
) -> io::Result<()> {
    let mut buffer = vec![0; 128 << 10];
    loop {
        match from.read(&mut buffer).await? {
            0 => return to.shutdown().await,
            length => to.write_all(&buffer[..length]).await?,
        }
        active.store(true, Ordering::Relaxed);
    }
}
