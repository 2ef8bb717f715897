//! Credential routes, through which a worker uses a service without holding the service's secret.
//!
//! The gateway adds the secret to the request, and masks it in the reply.

mod approvals;
mod client;
mod mask;
#[cfg(test)]
mod tests;

use std::{mem, sync::Arc, time::Duration};

use approvals::WriteApprovals;
use bytes::Bytes;
pub use client::RouteClient;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::time::timeout;

use super::{
    evidence::{Entry, Evidence},
    response::{Body, cannot_reach, text_error},
    shared::{Shared, too_many_transfers},
};
use crate::domain::{
    policy::route::{ROUTES_PATH, is_a_write},
    text::shorten::shorten,
};

const MAX_WRITE_BYTES: usize = 1 << 20;
/// How long a worker may take to send a request's body.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// The credential routes that one run may use.
pub struct Routes {
    clients: Vec<Arc<RouteClient>>,
    approvals: WriteApprovals,
}

impl Routes {
    /// Gives a run these routes. Unless `may_write` is set, a write is refused and nobody is asked.
    pub fn new(clients: Vec<Arc<RouteClient>>, may_write: bool) -> Self {
        Self {
            clients,
            approvals: WriteApprovals::new(may_write),
        }
    }

    /// Answers a request whose path starts with [`ROUTES_PATH`]. A write first waits for approval.
    ///
    /// A request that is sent or refused is added to the evidence.
    pub(super) async fn answer(
        &self,
        shared: &Shared,
        request: Request<Incoming>,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        let method = head.method.as_str();
        let (name, path) = split_route_name(&head.uri);
        let query = head.uri.query();

        let request_line = request_line(method, &head.uri);
        let refuse = |status, why: &str| {
            shared.evidence.add(&Entry::Refused {
                request: request_line.clone(),
                why: why.into(),
            });
            text_error(status, why)
        };

        let Some(client) = self.clients.iter().find(|client| client.route.name == name) else {
            return refuse(StatusCode::NOT_FOUND, "this run has no such route");
        };
        let route = &client.route;
        if let Err(why) = route.scope.check(method, path, query.unwrap_or_default()) {
            return refuse(StatusCode::FORBIDDEN, &why);
        }

        let Some(slot) = shared.take_transfer_slot() else {
            return too_many_transfers();
        };

        let is_write = is_a_write(method);
        let Some(body) = read_body(body, is_write).await else {
            let why = "only a write has a body, of at most 1 MiB and within a minute";
            return refuse(StatusCode::PAYLOAD_TOO_LARGE, why);
        };

        let url = client.url_for(path, query);
        if is_write {
            let approval = self.approvals.ask(shared, route, &head, &url, &body).await;
            if let Err(why) = approval {
                return refuse(StatusCode::FORBIDDEN, why);
            }
        }

        let mut entry = PendingEntry {
            evidence: &shared.evidence,
            route: name,
            request: &request_line,
            outcome: "no answer".into(),
        };
        match client.send(&head, &url, body, slot).await {
            Ok(response) => {
                entry.outcome = response.status().to_string();
                response
            }
            Err(error) => {
                entry.outcome = format!("{error:#}");
                cannot_reach(name, &error)
            }
        }
    }
}

/// Returns the route's name, and the rest of the path from its `/` on.
fn split_route_name(uri: &Uri) -> (&str, &str) {
    let rest = &uri.path()[ROUTES_PATH.len()..];
    let name_length = rest.find('/').unwrap_or(rest.len());
    rest.split_at(name_length)
}

/// Describes a request for the evidence.
fn request_line(method: &str, uri: &Uri) -> String {
    let target = uri.path_and_query().map_or("", |target| target.as_str());
    shorten(&format!("{method} {target}"), 1000)
}

/// Returns `None` if the body is too large or too slow. Only a write may have a body at all.
async fn read_body(body: Incoming, is_write: bool) -> Option<Bytes> {
    let limit = if is_write { MAX_WRITE_BYTES } else { 0 };

    match timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Some(body.to_bytes()),
        Ok(Err(_)) | Err(_) => None,
    }
}

/// The evidence of a request that is being sent. Dropping it adds the entry, so a worker cannot
/// keep a request out of the evidence by hanging up.
struct PendingEntry<'a> {
    evidence: &'a Evidence,
    route: &'a str,
    request: &'a str,
    outcome: String,
}

impl Drop for PendingEntry<'_> {
    fn drop(&mut self) {
        self.evidence.add(&Entry::Route {
            route: self.route.into(),
            request: self.request.into(),
            outcome: mem::take(&mut self.outcome),
        });
    }
}
