//! The entries of an allowlist, and what they let a worker reach.

use std::{net::IpAddr, str::FromStr};

use serde::{Deserialize, Serialize};
use url::Host;

use super::{
    address::is_public,
    destination::{Destination, address_of, canonical},
};

/// The ports that a rule without a port allows.
const USUAL_PORTS: [u16; 2] = [80, 443];
const INTERNAL_PREFIX: &str = "internal:";

/// One entry of `allow`. It is stored as the operator wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    text: String,
    hosts: Hosts,
    port: Option<u16>,
    /// The operator said that the hosts may have addresses that are not public.
    internal: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Hosts {
    /// Written `*`.
    Any,
    /// Written `*.suffix`. The suffix itself is not included.
    Below(String),
    One(Host),
}

/// The error for text that is not a rule. Its message follows that text.
#[derive(Debug, thiserror::Error)]
#[error("is not a host, a host:port, a *.suffix or internal:host")]
pub struct BadRule;

/// Returns true if a destination that some rule names may be reached at `address`.
///
/// An address that is not public needs an internal rule, for the destination or for the address.
pub fn may_reach(rules: &[Rule], destination: &Destination, address: IpAddr) -> bool {
    if is_public(address) {
        return true;
    }

    let by_address = Destination {
        host: match address {
            IpAddr::V4(address) => Host::Ipv4(address),
            IpAddr::V6(address) => Host::Ipv6(address),
        },
        port: destination.port,
    };
    rules
        .iter()
        .filter(|rule| rule.is_internal())
        .any(|rule| rule.names(destination) || rule.names(&by_address))
}

impl Rule {
    /// Returns true if the rule covers both the host and the port of `destination`.
    pub fn names(&self, destination: &Destination) -> bool {
        let names_the_port = match self.port {
            Some(port) => port == destination.port,
            None => USUAL_PORTS.contains(&destination.port),
        };
        names_the_port && self.hosts.include(&destination.host)
    }

    /// Returns true if the rule's host is `*`.
    pub fn is_any(&self) -> bool {
        self.hosts == Hosts::Any
    }

    /// Returns true if the rule can lead to a place that the public cannot reach.
    pub fn is_internal(&self) -> bool {
        let address = match &self.hosts {
            Hosts::One(host) => address_of(host),
            Hosts::Any | Hosts::Below(_) => None,
        };
        self.internal || address.is_some_and(|address| !is_public(address))
    }
}

impl Hosts {
    fn parse(text: &str, internal: bool) -> Result<Self, BadRule> {
        if text == "*" && !internal {
            return Ok(Self::Any);
        }
        if let Some(suffix) = text.strip_prefix("*.")
            && let Some(Host::Domain(suffix)) = canonical(suffix)
        {
            return Ok(Self::Below(suffix));
        }
        canonical(text).map(Self::One).ok_or(BadRule)
    }

    fn include(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Any, _) => true,
            (Self::Below(suffix), Host::Domain(name)) => name
                .strip_suffix(suffix)
                .is_some_and(|rest| rest.ends_with('.')),
            (Self::Below(_), _) => false,
            (Self::One(own), host) => own == host,
        }
    }
}

impl FromStr for Rule {
    type Err = BadRule;

    fn from_str(text: &str) -> Result<Self, BadRule> {
        // A worker can ask for port 0 of a host named `internal`. If an operator allows that as
        // `internal:0`, the rule must not mean the address 0.0.0.0.
        let after_prefix = text
            .strip_prefix(INTERNAL_PREFIX)
            .filter(|rest| rest.parse::<u16>().is_err());
        let internal = after_prefix.is_some();
        let (host, port) = split_port(after_prefix.unwrap_or(text))?;

        Ok(Self {
            text: text.into(),
            hosts: Hosts::parse(host, internal)?,
            port,
            internal,
        })
    }
}

fn split_port(text: &str) -> Result<(&str, Option<u16>), BadRule> {
    // The colons inside the brackets of an IPv6 address do not start a port.
    if text.ends_with(']') {
        return Ok((text, None));
    }
    let Some((host, port)) = text.rsplit_once(':') else {
        return Ok((text, None));
    };
    let port = port.parse().map_err(|_| BadRule)?;
    Ok((host, Some(port)))
}

impl TryFrom<String> for Rule {
    type Error = BadRule;

    fn try_from(text: String) -> Result<Self, BadRule> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.text
    }
}
