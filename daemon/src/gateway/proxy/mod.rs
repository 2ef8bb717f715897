//! The egress proxy, which denies every destination that no rule names.
//!
//! A name is resolved once, by the proxy, and only after a rule has allowed it.

mod dial;
mod forward;
mod obstacle;
mod tunnel;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use hyper_util::client::proxy::matcher::Matcher;
pub use obstacle::Obstacle;
use tokio::net::TcpStream;

use super::{
    event::GatewayEvent,
    evidence::Entry,
    response::{Body, cannot_reach, full_body, text_error},
    shared::{Shared, TransferSlot, too_many_transfers},
};
use crate::{
    domain::{
        job::transition::MAX_DENIED,
        policy::egress::{Destination, Rule},
        text::shorten::shorten,
    },
    os::host_proxy::ProxyError,
};

/// How many obstacles are kept to explain a step's failure. The evidence has every denial.
const MAX_OBSTACLES: usize = 3;

/// The destinations that one run may reach.
pub struct Proxy {
    /// The rules from the config.
    rules: Vec<Rule>,
    /// What an operator has allowed for this job. These never open an address that is not public.
    granted: Mutex<Vec<Rule>>,
    host_proxy: &'static Matcher,
    /// The denied destinations that the runner has been told of.
    reported: Mutex<HashSet<Destination>>,
    /// The latest obstacles, newest first.
    obstacles: Mutex<Vec<Obstacle>>,
    /// What is wrong with the host's proxy, if the latest connection through it showed an outage.
    outage: Mutex<Option<String>>,
}

impl Proxy {
    /// Makes a proxy that allows what `rules` name. `host_proxy` is the host's own proxy settings,
    /// which the outgoing connections follow.
    pub fn new(rules: Vec<Rule>, host_proxy: &'static Matcher) -> Self {
        Self {
            rules,
            granted: Mutex::default(),
            host_proxy,
            reported: Mutex::default(),
            obstacles: Mutex::default(),
            outage: Mutex::default(),
        }
    }

    /// Replaces the list of what an operator has allowed for this job, beyond the config's rules.
    pub fn grant(&self, rules: Vec<Rule>) {
        *self.granted.lock().expect("no holder panics") = rules;
    }

    /// Returns the latest obstacles, newest first, apart from those that an operator has lifted.
    pub fn obstacles(&self) -> Vec<Obstacle> {
        let mut obstacles = self.obstacles.lock().expect("no holder panics").clone();
        obstacles.retain(|obstacle| match obstacle {
            Obstacle::NotAllowed(destination) => !self.allows(destination),
            Obstacle::NotPublic(_) | Obstacle::HostProxy(_) => true,
        });
        obstacles
    }

    /// Returns what is wrong with the host's proxy, if the latest connection through it failed.
    pub fn outage(&self) -> Option<String> {
        self.outage.lock().expect("no holder panics").clone()
    }

    fn set_outage(&self, outage: Option<String>) {
        *self.outage.lock().expect("no holder panics") = outage;
    }

    fn note_obstacle(&self, obstacle: Obstacle) {
        let mut obstacles = self.obstacles.lock().expect("no holder panics");
        obstacles.retain(|known| *known != obstacle);
        obstacles.insert(0, obstacle);
        obstacles.truncate(MAX_OBSTACLES);
    }

    fn note_failure_of_host_proxy(&self, error: &ProxyError, destination: &Destination) {
        if dial::is_an_outage(&error.fault, &self.rules, destination) {
            self.set_outage(Some(error.to_string()));
        } else {
            self.note_obstacle(Obstacle::HostProxy(error.to_string()));
        }
    }

    fn allows(&self, destination: &Destination) -> bool {
        let granted = self.granted.lock().expect("no holder panics");
        let mut rules = self.rules.iter().chain(granted.iter());
        rules.any(|rule| rule.names(destination))
    }

    /// Tells the runner of a denied destination once, so that an operator can allow it.
    fn report_denied(&self, shared: &Shared, destination: Destination) {
        let mut reported = self.reported.lock().expect("no holder panics");

        if reported.len() < MAX_DENIED && !reported.contains(&destination) {
            shared.report(GatewayEvent::Denied(destination.to_string()));
            reported.insert(destination);
        }
    }
}

/// Answers a request that names another host. `proxy` is `None` if the run may reach no host.
///
/// Each decision to allow or deny is added to the evidence.
pub async fn answer(
    proxy: Option<&Proxy>,
    shared: &Arc<Shared>,
    request: Request<Incoming>,
) -> Response<Body> {
    let Some(proxy) = proxy else {
        return deny_unusable(shared, request.uri());
    };
    let Some(destination) = destination_of(&request) else {
        return deny_unusable(shared, request.uri());
    };
    let name = destination.to_string();

    if !proxy.allows(&destination) {
        proxy.note_obstacle(Obstacle::NotAllowed(destination.clone()));
        proxy.report_denied(shared, destination);
        let why = "it is not in `allow`. The operator can allow it for this job";
        return deny(shared, &name, why);
    }

    let Some(slot) = shared.take_transfer_slot() else {
        return too_many_transfers();
    };

    let is_tunnel = request.method() == Method::CONNECT;
    let upstream = match dial::open(&proxy.rules, proxy.host_proxy, &destination, is_tunnel).await {
        Ok(Some(upstream)) => upstream,
        Ok(None) => {
            proxy.note_obstacle(Obstacle::NotPublic(destination));
            let why = "its address is not public, and is not listed as internal";
            return deny(shared, &name, why);
        }
        Err(error) => {
            if let Some(error) = ProxyError::behind(&error) {
                proxy.note_failure_of_host_proxy(error, &destination);
            }
            record_allowed(shared, &name);
            return cannot_reach(&name, &error);
        }
    };

    if upstream.is_host_proxy {
        proxy.set_outage(None);
    }

    if is_tunnel {
        let tunnel = run_tunnel(shared.clone(), request, upstream.stream, destination, slot);
        shared.spawn(tunnel);
        return Response::new(full_body(Bytes::new()));
    }

    record_allowed(shared, &name);
    forward::send(shared, request, upstream, &destination, slot)
        .await
        .unwrap_or_else(|error| cannot_reach(&name, &error))
}

/// Returns where a request wants to go, if it is a CONNECT with a port or has an `http://` URL.
fn destination_of(request: &Request<Incoming>) -> Option<Destination> {
    let uri = request.uri();

    let port = if request.method() == Method::CONNECT {
        uri.port_u16()?
    } else if uri.scheme_str() == Some("http") {
        uri.port_u16().unwrap_or(80)
    } else {
        return None;
    };
    Destination::new(uri.host()?, port)
}

/// Runs a tunnel to its end. It counts as allowed only once its first bytes have been checked.
async fn run_tunnel(
    shared: Arc<Shared>,
    request: Request<Incoming>,
    server: TcpStream,
    destination: Destination,
    _slot: TransferSlot,
) {
    let name = destination.to_string();

    match tunnel::accept(request, &destination).await {
        Ok(tunnel) => {
            record_allowed(&shared, &name);
            tunnel.carry(server).await;
        }
        Err(why) => record_denied(&shared, &name, why),
    }
}

/// Denies a request that no rule or grant could allow.
fn deny_unusable(shared: &Shared, uri: &Uri) -> Response<Body> {
    let asked_for = shorten(&uri.to_string(), 300);
    let why = "it is not a host and port that this run can ask for";
    deny(shared, &asked_for, why)
}

fn deny(shared: &Shared, destination: &str, why: &str) -> Response<Body> {
    record_denied(shared, destination, why);
    text_error(
        StatusCode::FORBIDDEN,
        &format!("{destination} is denied: {why}"),
    )
}

fn record_allowed(shared: &Shared, destination: &str) {
    shared.evidence.add(&Entry::Allowed {
        destination: destination.into(),
    });
}

fn record_denied(shared: &Shared, destination: &str, why: &str) {
    shared.evidence.add(&Entry::Denied {
        destination: destination.into(),
        why: why.into(),
    });
}
