//! Connects to an allowed destination, at the very addresses that were checked.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use http::{HeaderValue, Uri};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, lookup_host},
    time::timeout,
};

use super::Proxy;
use crate::domain::policy::egress::{Destination, may_reach};

const CONNECT_TIME: Duration = Duration::from_secs(30);
const MAX_HEAD: usize = 16 << 10;

pub struct Upstream {
    pub stream: TcpStream,
    /// The stream is to the host's own proxy, which wants whole URLs and this credential.
    pub is_a_proxy: bool,
    pub authorization: Option<HeaderValue>,
}

/// `None` if any of its addresses is one that the worker may not reach.
pub async fn open(
    proxy: &Proxy,
    destination: &Destination,
    is_tunnel: bool,
) -> Result<Option<Upstream>> {
    let connect = async {
        let uri: Uri = format!(
            "{}://{destination}",
            if is_tunnel { "https" } else { "http" }
        )
        .parse()?;
        let upstream = proxy.upstream.intercept(&uri);
        let addresses = match destination.address() {
            Some(address) => vec![SocketAddr::new(address, destination.port)],
            None => match lookup_host(destination.to_string()).await {
                Ok(addresses) => addresses.collect(),
                // Behind a proxy, a host often cannot resolve outside names at all. Such a name cannot be
                // checked, so it must be one that the operator chose.
                Err(_)
                    if upstream.is_some()
                        && proxy
                            .rules
                            .iter()
                            .any(|rule| !rule.is_any() && rule.names(destination)) =>
                {
                    Vec::new()
                }
                Err(error) => return Err(error.into()),
            },
        };
        if !addresses
            .iter()
            .all(|address| may_reach(&proxy.rules, destination, address.ip()))
        {
            return Ok(None);
        }
        let Some(upstream) = upstream else {
            let stream = TcpStream::connect(&addresses[..]).await?;
            stream.set_nodelay(true)?;
            return Ok(Some(Upstream {
                stream,
                is_a_proxy: false,
                authorization: None,
            }));
        };
        let address = upstream.uri();
        ensure!(
            address.scheme_str() == Some("http"),
            "the host's proxy must be an http:// one"
        );
        let address = format!(
            "{}:{}",
            address.host().unwrap_or_default(),
            address.port_u16().unwrap_or(80)
        );
        let mut stream = TcpStream::connect(address)
            .await
            .context("the host's proxy")?;
        stream.set_nodelay(true)?;
        if is_tunnel {
            ask_for_tunnel(&mut stream, destination, upstream.basic_auth()).await?;
        }
        Ok(Some(Upstream {
            stream,
            is_a_proxy: true,
            authorization: upstream.basic_auth().cloned(),
        }))
    };
    timeout(CONNECT_TIME, connect)
        .await
        .context("it did not answer")?
}

async fn ask_for_tunnel(
    stream: &mut TcpStream,
    to: &Destination,
    authorization: Option<&HeaderValue>,
) -> Result<()> {
    let authorization =
        authorization.map(|value| [b"Proxy-Authorization: ", value.as_bytes(), b"\r\n"].concat());
    let request = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n");
    stream
        .write_all(
            &[
                request.as_bytes(),
                &authorization.unwrap_or_default(),
                b"\r\n",
            ]
            .concat(),
        )
        .await?;
    // A byte at a time, so that nothing of the tunnel is read.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD {
        head.push(stream.read_u8().await?);
    }
    ensure!(
        head.get(8..10) == Some(b" 2"),
        "the host's proxy refused it"
    );
    Ok(())
}
