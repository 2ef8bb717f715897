//! A host and port that a worker asks for, in one spelling.

use std::{fmt, net::IpAddr};

use url::Host;

/// The longest name that DNS can hold.
const MAX_NAME: usize = 253;

/// A host in its one canonical spelling, and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    /// Returns the destination, or `None` if `host` is neither a plain name nor an address.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let host = canonical(host)?;
        Some(Self { host, port })
    }

    /// Returns the host's address, or `None` if the host is a name that must be resolved.
    pub fn address(&self) -> Option<IpAddr> {
        address_of(&self.host)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Parses a host. Another spelling of an address, such as `0x7f.1`, is read as that address.
pub(super) fn canonical(host: &str) -> Option<Host> {
    let host = host.strip_suffix('.').unwrap_or(host);
    match Host::parse(host).ok()? {
        Host::Domain(name) if !is_plain_name(&name) => None,
        host => Some(host),
    }
}

/// Returns the address that `host` spells, or `None` for a name.
pub(super) fn address_of(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
    }
}

fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let is_plain_label = |label: &str| !label.is_empty() && label.chars().all(is_plain);
    name.len() <= MAX_NAME && name.split('.').all(is_plain_label)
}
