//! Connects to an allowed destination, at the very addresses that were checked.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use http::{HeaderValue, StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};

use crate::{
    domain::policy::egress::{Destination, Rule, may_reach},
    os::host_proxy::{self, ProxyFault},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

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
    proxy: &Intercept,
    destination: &Destination,
    is_tunnel: bool,
) -> Result<Upstream> {
    let tunnel_to = is_tunnel.then(|| destination.to_string());

    Ok(Upstream {
        stream: host_proxy::connect(proxy, tunnel_to.as_deref()).await?,
        is_host_proxy: true,
        authorization: proxy.basic_auth().cloned(),
    })
}

/// Returns true if a connection failed because the host's proxy does not work just now.
///
/// A proxy also answers 502 or 503 for a host that does not exist, and a worker can ask for such a
/// host under `*`. So those answers count only for a destination that the operator chose.
pub fn is_an_outage(fault: &ProxyFault, rules: &[Rule], destination: &Destination) -> bool {
    match fault {
        ProxyFault::Answered { status, .. } if status.is_server_error() => {
            is_chosen_by_name(rules, destination)
        }
        ProxyFault::Answered { status, .. } => *status == StatusCode::PROXY_AUTHENTICATION_REQUIRED,
        ProxyFault::BrokeOff(_) | ProxyFault::Silent => is_chosen_by_name(rules, destination),
        ProxyFault::Unsupported | ProxyFault::Unreachable(_) | ProxyFault::NotHttp => true,
    }
}
