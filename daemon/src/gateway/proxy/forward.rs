//! Passes a plain HTTP request on to an allowed destination, and streams the reply back.

use std::io;

use anyhow::{Context, Result};
use futures_util::stream;
use http::{HeaderMap, Request, Response, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use super::dial::Upstream;
use crate::{
    domain::policy::egress::Destination,
    gateway::{
        response::Body,
        shared::{IDLE_TIMEOUT, Shared, TransferSlot},
    },
};

/// These headers describe one connection, and are not passed on to the next.
const HOP_BY_HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "upgrade",
];

/// Sends `request` over `upstream`, and returns once the reply's headers have come. The reply's
/// body keeps `slot` until it is dropped.
pub async fn send(
    shared: &Shared,
    mut request: Request<Incoming>,
    upstream: Upstream,
    destination: &Destination,
    slot: TransferSlot,
) -> Result<Response<Body>> {
    readdress(&mut request, &upstream, destination)?;

    let (mut sender, connection) = http1::handshake(TokioIo::new(upstream.stream)).await?;
    shared.spawn(async move {
        if let Err(error) = connection.await {
            tracing::debug!("a proxied connection ended badly: {error}");
        }
    });

    let mut response = timeout(IDLE_TIMEOUT, sender.send_request(request))
        .await
        .context("it did not answer")??;
    remove_hop_by_hop(response.headers_mut());

    Ok(response.map(|body| relay(body, slot)))
}

/// Rewrites the URL and `Host`, so that the server is asked for no site but the allowed one.
fn readdress(
    request: &mut Request<Incoming>,
    upstream: &Upstream,
    destination: &Destination,
) -> Result<()> {
    let host_and_port = destination.to_string();
    let host = host_and_port.trim_end_matches(":80");

    let path = request
        .uri()
        .path_and_query()
        .map_or("/", |path| path.as_str());
    let uri = if upstream.is_host_proxy {
        format!("http://{host}{path}")
    } else {
        path.to_owned()
    };
    *request.uri_mut() = uri.parse()?;

    let headers = request.headers_mut();
    remove_hop_by_hop(headers);
    headers.insert(header::HOST, host.parse()?);
    if let Some(authorization) = &upstream.authorization {
        headers.insert(header::PROXY_AUTHORIZATION, authorization.clone());
    }
    Ok(())
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP_HEADERS {
        headers.remove(name);
    }
}

/// Returns a body that passes `body` on, and fails if the server falls silent.
fn relay(body: Incoming, slot: TransferSlot) -> Body {
    let frames = stream::unfold((body, slot), async |(mut body, slot)| {
        let frame = match timeout(IDLE_TIMEOUT, body.frame()).await {
            Ok(Some(frame)) => frame.map_err(io::Error::other),
            Ok(None) => return None,
            Err(elapsed) => Err(elapsed.into()),
        };
        Some((frame, (body, slot)))
    });

    StreamBody::new(frames).boxed_unsync()
}
