//! Connects to an allowed destination, at the very addresses that were checked.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, lookup_host},
    time::timeout,
};

use crate::domain::policy::egress::{Destination, Rule, may_reach};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The most that is read of the host proxy's answer to a CONNECT.
const MAX_HEAD_BYTES: usize = 16 << 10;

/// A connection toward a destination.
pub struct Upstream {
    /// For a tunnel, this already leads to the destination itself.
    pub stream: TcpStream,
    /// Whether the stream goes to the host's own proxy, which wants whole URLs.
    pub is_host_proxy: bool,
    /// The credential that the host's proxy wants with each request.
    pub authorization: Option<HeaderValue>,
}

/// Connects to `destination`, through the host's own proxy if `host_proxy` says so.
///
/// Returns `None` if any of the destination's addresses is one that `rules` do not let the worker
/// reach. Pass only the config's rules, and none that was granted for a job.
pub async fn open(
    rules: &[Rule],
    host_proxy: &Matcher,
    destination: &Destination,
    is_tunnel: bool,
) -> Result<Option<Upstream>> {
    let connecting = check_and_connect(rules, host_proxy, destination, is_tunnel);
    timeout(CONNECT_TIMEOUT, connecting)
        .await
        .context("it did not answer")?
}

async fn check_and_connect(
    rules: &[Rule],
    host_proxy: &Matcher,
    destination: &Destination,
    is_tunnel: bool,
) -> Result<Option<Upstream>> {
    let scheme = if is_tunnel { "https" } else { "http" };
    let uri: Uri = format!("{scheme}://{destination}").parse()?;
    let host_proxy = host_proxy.intercept(&uri);

    let addresses = match resolve(destination).await {
        Ok(addresses) => addresses,
        // Behind a proxy, a host often cannot resolve outside names at all. Such a name cannot be
        // checked, so it must be one that the operator chose.
        Err(_) if host_proxy.is_some() && is_chosen_by_name(rules, destination) => Vec::new(),
        Err(error) => return Err(error.into()),
    };

    let may_reach_all = addresses
        .iter()
        .all(|address| may_reach(rules, destination, address.ip()));
    if !may_reach_all {
        return Ok(None);
    }

    let upstream = match host_proxy {
        Some(host_proxy) => connect_through(&host_proxy, destination, is_tunnel).await?,
        None => connect_directly(&addresses).await?,
    };
    Ok(Some(upstream))
}

async fn resolve(destination: &Destination) -> io::Result<Vec<SocketAddr>> {
    match destination.address() {
        Some(address) => Ok(vec![SocketAddr::new(address, destination.port)]),
        None => Ok(lookup_host(destination.to_string()).await?.collect()),
    }
}

/// Returns whether a rule names the destination, not counting a rule that allows any host.
fn is_chosen_by_name(rules: &[Rule], destination: &Destination) -> bool {
    rules
        .iter()
        .any(|rule| !rule.is_any() && rule.names(destination))
}

async fn connect_directly(addresses: &[SocketAddr]) -> Result<Upstream> {
    let stream = TcpStream::connect(addresses).await?;
    stream.set_nodelay(true)?;

    Ok(Upstream {
        stream,
        is_host_proxy: false,
        authorization: None,
    })
}

async fn connect_through(
    host_proxy: &Intercept,
    destination: &Destination,
    is_tunnel: bool,
) -> Result<Upstream> {
    let uri = host_proxy.uri();
    ensure!(
        uri.scheme_str() == Some("http"),
        "the host's proxy must be an http:// one"
    );

    let host = uri.host().unwrap_or_default();
    let port = uri.port_u16().unwrap_or(80);
    let mut stream = TcpStream::connect(format!("{host}:{port}"))
        .await
        .context("the host's proxy")?;
    stream.set_nodelay(true)?;

    if is_tunnel {
        ask_for_tunnel(&mut stream, destination, host_proxy.basic_auth()).await?;
    }

    Ok(Upstream {
        stream,
        is_host_proxy: true,
        authorization: host_proxy.basic_auth().cloned(),
    })
}

async fn ask_for_tunnel(
    stream: &mut TcpStream,
    destination: &Destination,
    authorization: Option<&HeaderValue>,
) -> Result<()> {
    let mut request =
        format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n").into_bytes();
    if let Some(authorization) = authorization {
        request.extend_from_slice(b"Proxy-Authorization: ");
        request.extend_from_slice(authorization.as_bytes());
        request.extend_from_slice(b"\r\n");
    }
    request.extend_from_slice(b"\r\n");
    stream.write_all(&request).await?;

    // The answer is read a byte at a time, so that nothing of the tunnel is read with it.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD_BYTES {
        head.push(stream.read_u8().await?);
    }

    let after_version = head.get("HTTP/1.1".len()..).unwrap_or_default();
    let is_success = after_version.starts_with(b" 2");
    ensure!(is_success, "the host's proxy refused it");
    Ok(())
}
