//! The egress proxy. All is denied that no rule names, and a name is resolved once, here, after it is allowed.

mod dial;
mod tunnel;

use std::{
    collections::HashSet,
    io,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use dial::Upstream;
use futures_util::stream;
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper_util::{client::proxy::matcher::Matcher, rt::TokioIo};
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use super::{Body, Gateway, IDLE, Note, busy, evidence::Entry, text, whole};
use crate::domain::{
    job::transition::MAX_DENIED,
    policy::egress::{Destination, Rule},
    text::shorten::shorten,
};

/// They describe one connection, and are not passed on to the next.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "upgrade",
];

pub struct Proxy {
    rules: Vec<Rule>,
    /// What an operator has allowed for this job. These never open an address that is not public.
    granted: Mutex<Vec<Rule>>,
    upstream: &'static Matcher,
    reported: Mutex<HashSet<Destination>>,
}

impl Proxy {
    /// `upstream` is the host's own proxy settings.
    pub fn new(rules: Vec<Rule>, upstream: &'static Matcher) -> Self {
        Self {
            upstream,
            rules,
            granted: Mutex::default(),
            reported: Mutex::default(),
        }
    }

    pub fn grant(&self, rules: Vec<Rule>) {
        *self.granted.lock().expect("no holder panics") = rules;
    }

    fn names(&self, destination: &Destination) -> bool {
        self.rules
            .iter()
            .chain(&*self.granted.lock().expect("no holder panics"))
            .any(|rule| rule.names(destination))
    }
}

pub async fn answer(gateway: &Arc<Gateway>, request: Request<Incoming>) -> Response<Body> {
    let (uri, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
    let port = if is_tunnel {
        uri.port_u16()
    } else {
        Some(uri.port_u16().unwrap_or(80)).filter(|_| uri.scheme_str() == Some("http"))
    };
    let destination = uri
        .host()
        .zip(port)
        .and_then(|(host, port)| Destination::new(host, port));
    let (Some(proxy), Some(destination)) = (&gateway.proxy, destination) else {
        return deny(
            gateway,
            &shorten(&uri.to_string(), 300),
            "it is not a host and port that this run can ask for",
        );
    };
    let name = destination.to_string();
    if !proxy.names(&destination) {
        let mut reported = proxy.reported.lock().expect("no holder panics");
        if reported.len() < MAX_DENIED && reported.insert(destination) {
            gateway.note(Note::Denied(name.clone()));
        }
        return deny(
            gateway,
            &name,
            "it is not in `allow`. The operator can allow it for this job",
        );
    }
    let Some(place) = gateway.place() else {
        return busy();
    };
    let outcome = match dial::open(proxy, &destination, is_tunnel).await {
        Ok(None) => {
            return deny(
                gateway,
                &name,
                "its address is not public, and is not listed as internal",
            );
        }
        Ok(Some(route)) if is_tunnel => {
            let own = gateway.clone();
            gateway.spawn(async move {
                let refusal = tunnel::carry(&own, request, route.stream, &destination)
                    .await
                    .err();
                refusal.inspect(|why| own.evidence.add(decision(&name, Some(why))));
                drop(place);
            });
            return Response::new(whole(Default::default()));
        }
        Ok(Some(route)) => {
            gateway.evidence.add(decision(&name, None));
            forward(gateway, request, route, &destination, place).await
        }
        Err(error) => {
            gateway.evidence.add(decision(&name, None));
            Err(error)
        }
    };
    outcome.unwrap_or_else(|error| {
        text(
            StatusCode::BAD_GATEWAY,
            format!("cannot reach {name}: {error:#}"),
        )
    })
}

async fn forward(
    gateway: &Gateway,
    mut request: Request<Incoming>,
    route: Upstream,
    destination: &Destination,
    place: OwnedSemaphorePermit,
) -> Result<Response<Body>> {
    // The server must not be asked for another site than the one that was allowed.
    let host = destination.to_string().trim_end_matches(":80").to_owned();
    let path = request
        .uri()
        .path_and_query()
        .map_or("/", |path| path.as_str());
    *request.uri_mut() = if route.is_a_proxy {
        format!("http://{host}{path}")
    } else {
        path.into()
    }
    .parse()?;
    strip(request.headers_mut());
    request.headers_mut().insert(header::HOST, host.parse()?);
    request.headers_mut().extend(
        route
            .authorization
            .map(|value| (header::PROXY_AUTHORIZATION, value)),
    );

    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(route.stream)).await?;
    gateway.spawn(async move {
        if let Err(error) = connection.await {
            tracing::debug!("a proxied connection ended badly: {error}");
        }
    });
    let mut response = timeout(IDLE, sender.send_request(request))
        .await
        .context("it did not answer")??;
    strip(response.headers_mut());
    let relay = async |(mut body, place): (Incoming, OwnedSemaphorePermit)| {
        let frame = match timeout(IDLE, body.frame()).await {
            Ok(frame) => frame?.map_err(io::Error::other),
            Err(late) => Err(late.into()),
        };
        Some((frame, (body, place)))
    };
    Ok(response.map(|body| StreamBody::new(stream::unfold((body, place), relay)).boxed_unsync()))
}

fn strip(headers: &mut HeaderMap) {
    HOP_BY_HOP
        .iter()
        .for_each(|name| drop(headers.remove(*name)));
}

fn decision(destination: &str, refusal: Option<&str>) -> Entry {
    match refusal {
        Some(why) => Entry::Denied {
            destination: destination.into(),
            why: why.into(),
        },
        None => Entry::Allowed {
            destination: destination.into(),
        },
    }
}

fn deny(gateway: &Gateway, destination: &str, why: &str) -> Response<Body> {
    gateway.evidence.add(decision(destination, Some(why)));
    text(
        StatusCode::FORBIDDEN,
        format!("{destination} is denied: {why}"),
    )
}
