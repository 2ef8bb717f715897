//! Connects through the HTTP proxy that the daemon's environment names.

use std::{sync::LazyLock, time::Duration};

use http::{StatusCode, uri::Scheme};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

/// This is shorter than the timeout of any caller, so that a silent proxy gets the blame.
const TIMEOUT: Duration = Duration::from_secs(25);
/// The most that is read of the proxy's answer to a CONNECT.
const MAX_HEAD_BYTES: usize = 16 << 10;

/// The proxy settings in the daemon's environment, such as `HTTPS_PROXY` and `NO_PROXY`.
pub static HOST_PROXY: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// A connection that the host's proxy did not make.
///
/// It has no source, so a message that shows only an error's root cause still names the proxy.
#[derive(Debug, thiserror::Error)]
#[error("{proxy} {fault}")]
pub struct ProxyError {
    /// The words that name the proxy.
    proxy: String,
    pub fault: ProxyFault,
}

/// What went wrong at the host's proxy.
#[derive(Debug, thiserror::Error)]
pub enum ProxyFault {
    #[error(
        "is not an http:// one. Change HTTPS_PROXY or ALL_PROXY, or add the destination to NO_PROXY"
    )]
    Unsupported,
    #[error("cannot be reached: {0}")]
    Unreachable(io::Error),
    #[error("broke off the connection: {0}")]
    BrokeOff(io::Error),
    #[error("did not answer in {TIMEOUT:?}")]
    Silent,
    #[error("does not answer in HTTP")]
    NotHttp,
    #[error("answered {status} when it was asked for {destination}")]
    Answered {
        status: StatusCode,
        destination: String,
    },
}

impl ProxyError {
    /// Returns the proxy's failure, if one is among the causes of `error`.
    pub fn behind(error: &anyhow::Error) -> Option<&Self> {
        error.chain().find_map(|cause| cause.downcast_ref())
    }
}

/// Returns the words that name a proxy in a message. They hold no user and no password.
pub fn name(proxy: &Intercept) -> String {
    format!("the host's proxy at {}", address(proxy))
}

/// Connects to `proxy`. With `tunnel_to`, which is a host and a port, the stream leads on to there.
pub async fn connect(proxy: &Intercept, tunnel_to: Option<&str>) -> Result<TcpStream, ProxyError> {
    let connected = timeout(TIMEOUT, open(proxy, tunnel_to)).await;
    let connected = connected.unwrap_or(Err(ProxyFault::Silent));

    connected.map_err(|fault| ProxyError {
        proxy: name(proxy),
        fault,
    })
}

fn address(proxy: &Intercept) -> String {
    let uri = proxy.uri();
    let host = uri.host().unwrap_or_default();
    format!("{host}:{}", uri.port_u16().unwrap_or(80))
}

async fn open(proxy: &Intercept, tunnel_to: Option<&str>) -> Result<TcpStream, ProxyFault> {
    if proxy.uri().scheme() != Some(&Scheme::HTTP) {
        return Err(ProxyFault::Unsupported);
    }

    let connected = TcpStream::connect(address(proxy)).await;
    let mut stream = connected.map_err(ProxyFault::Unreachable)?;
    stream.set_nodelay(true).map_err(ProxyFault::BrokeOff)?;
    let Some(destination) = tunnel_to else {
        return Ok(stream);
    };

    let head = ask_for_tunnel(&mut stream, proxy, destination).await;
    let status = status_in(&head.map_err(ProxyFault::BrokeOff)?).ok_or(ProxyFault::NotHttp)?;
    if !status.is_success() {
        return Err(ProxyFault::Answered {
            status,
            destination: destination.into(),
        });
    }
    Ok(stream)
}

/// Sends a CONNECT, and returns the head of the answer.
async fn ask_for_tunnel(
    stream: &mut TcpStream,
    proxy: &Intercept,
    destination: &str,
) -> io::Result<Vec<u8>> {
    let mut request =
        format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n").into_bytes();
    if let Some(authorization) = proxy.basic_auth() {
        request.extend_from_slice(b"Proxy-Authorization: ");
        request.extend_from_slice(authorization.as_bytes());
        request.extend_from_slice(b"\r\n");
    }
    request.extend_from_slice(b"\r\n");
    stream.write_all(&request).await?;

    // The answer is read a byte at a time, so that nothing of the tunnel is read with it.
    let mut head = Vec::new();
    let is_whole = |head: &[u8]| head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n");
    while !is_whole(&head) && head.len() < MAX_HEAD_BYTES {
        head.push(stream.read_u8().await?);
    }
    Ok(head)
}

fn status_in(head: &[u8]) -> Option<StatusCode> {
    let after_protocol = head.strip_prefix(b"HTTP/")?;
    let code = after_protocol.split(u8::is_ascii_whitespace).nth(1)?;
    StatusCode::from_bytes(code).ok()
}
