//! Which destinations a worker may reach through the proxy.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use url::Host;

const USUAL_PORTS: [u16; 2] = [80, 443];
const INTERNAL: &str = "internal:";
pub const SETS: [(&str, &[&str]); 5] = [
    (
        "@crates",
        &["crates.io", "index.crates.io", "static.crates.io"],
    ),
    ("@debian", &["deb.debian.org", "security.debian.org"]),
    ("@go", &["proxy.golang.org", "sum.golang.org"]),
    ("@npm", &["registry.npmjs.org", "registry.yarnpkg.com"]),
    ("@pypi", &["pypi.org", "files.pythonhosted.org"]),
];

/// A host in its one canonical spelling, and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

/// One entry of `allow`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    text: String,
    hosts: Hosts,
    port: Option<u16>,
    /// The operator said that it may be at an address that is not public.
    internal: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Hosts {
    Any,
    Below(String),
    One(Host),
}

#[derive(Debug, thiserror::Error)]
#[error("is not a host, a host:port, a *.suffix or internal:host")]
pub struct BadRule;

impl Destination {
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self {
            host: canonical(host)?,
            port,
        })
    }

    pub fn address(&self) -> Option<IpAddr> {
        address_of(&self.host)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Rule {
    pub fn names(&self, destination: &Destination) -> bool {
        let host = match (&self.hosts, &destination.host) {
            (Hosts::Any, _) => true,
            (Hosts::Below(suffix), Host::Domain(name)) => name
                .strip_suffix(suffix)
                .is_some_and(|rest| rest.ends_with('.')),
            (Hosts::Below(_), _) => false,
            (Hosts::One(own), host) => own == host,
        };
        host && self
            .port
            .map_or(USUAL_PORTS.contains(&destination.port), |port| {
                port == destination.port
            })
    }

    pub fn is_any(&self) -> bool {
        self.hosts == Hosts::Any
    }

    /// Whether it leads anywhere that the public cannot go.
    pub fn is_internal(&self) -> bool {
        self.internal
            || matches!(&self.hosts, Hosts::One(host) if address_of(host).is_some_and(|address| !is_public(address)))
    }
}

/// Whether a destination that a rule names may be reached at this address.
pub fn may_reach(rules: &[Rule], destination: &Destination, address: IpAddr) -> bool {
    let host = match address {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    };
    let literal = Destination {
        host,
        port: destination.port,
    };
    is_public(address)
        || rules
            .iter()
            .any(|rule| rule.is_internal() && (rule.names(destination) || rule.names(&literal)))
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0 | 10 | 127 | 224..=255, ..]
            | [100, 64..=127, ..]
            | [169, 254, ..]
            | [172, 16..=31, ..]
            | [192, 168, ..]
            | [192, 0, 0, _]
            | [198, 18..=19, ..]
            // Azure's host services.
            | [168, 63, 129, 16]
    );
    !special && !address.is_documentation()
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 leads to the IPv4 address in the last 32 bits.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
            is_public_v4(Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        // Teredo and 6to4 can wrap any IPv4 address.
        [0x2001, ..=0x1ff | 0xdb8, ..] | [0x2002, ..] => false,
        [first, ..] => (0x2000..=0x3ffe).contains(&first),
    }
}

/// Also reads the other spellings of an address, such as `0x7f.1`, as that address.
fn canonical(host: &str) -> Option<Host> {
    let is_plain = |name: &str| {
        name.len() <= 253
            && name.split('.').all(|label| {
                !label.is_empty()
                    && label
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            })
    };
    Host::parse(host.strip_suffix('.').unwrap_or(host))
        .ok()
        .filter(|host| !matches!(host, Host::Domain(name) if !is_plain(name)))
}

fn address_of(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
    }
}

impl FromStr for Rule {
    type Err = BadRule;

    fn from_str(text: &str) -> Result<Self, BadRule> {
        // A worker can ask for the host `internal`. Were that allowed as `internal:0`, it must not mean 0.0.0.0.
        let marked = text
            .strip_prefix(INTERNAL)
            .filter(|rest| rest.parse::<u16>().is_err());
        let (rest, internal) = (marked.unwrap_or(text), marked.is_some());
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| BadRule)?)),
            None => (rest, None),
        };

        let hosts = match (host, host.strip_prefix("*.").map(canonical)) {
            ("*", _) if !internal => Hosts::Any,
            (_, Some(Some(Host::Domain(suffix)))) => Hosts::Below(suffix),
            _ => Hosts::One(canonical(host).ok_or(BadRule)?),
        };
        Ok(Self {
            text: text.into(),
            hosts,
            port,
            internal,
        })
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn destination(text: &str) -> Destination {
        let (host, port) = text.rsplit_once(':').unwrap();
        Destination::new(host, port.parse().unwrap()).unwrap()
    }

    proptest::proptest! {
        #[test]
        fn no_spelling_of_a_private_address_is_public(range in 0..6usize, bits: u32) {
            let (start, length) = [
                ([10, 0], 8), ([127, 0], 8), ([100, 64], 10),
                ([169, 254], 16), ([172, 16], 12), ([192, 168], 16),
            ][range];
            let address = Ipv4Addr::from_bits(u32::from_be_bytes([start[0], start[1], 0, 0]) | bits >> length);
            let (number, [a, b, c, d]) = (address.to_bits(), address.octets());
            let spellings = [
                address.to_string(),
                number.to_string(),
                format!("{number:#x}"),
                format!("0{a:o}.{b}.{c}.{d}."),
                format!("[::ffff:{address}]"),
                format!("[::{address}]"),
                format!("[64:ff9b::{address}]"),
                format!("[2002:{:x}:{:x}::1]", number >> 16, number & 0xffff),
            ];
            for host in spellings {
                let to = Destination::new(&host, 443).unwrap();
                assert!(!may_reach(&["*".parse().unwrap()], &to, to.address().unwrap()), "{host}");
            }
        }

        #[test]
        fn a_rule_names_no_host_that_only_contains_it(name in "[a-w]{1,8}\\.test", more in "[a-w]{1,8}") {
            let names = |rule: &str, host: &str| {
                rule.parse::<Rule>().unwrap().names(&Destination::new(host, 443).unwrap())
            };
            let below = format!("*.{name}");
            assert!(names(&name, &name.to_uppercase()) && names(&below, &format!("{more}.{name}")));
            for host in [format!("{more}{name}"), format!("{name}.{more}"), format!("{name}{more}")] {
                assert!(!names(&name, &host) && !names(&below, &host), "{host}");
            }
        }
    }

    #[test]
    fn names_are_matched_whole() {
        for (rule, to, named) in [
            ("example.test", "EXAMPLE.test.:443", true),
            ("example.test", "example.test:22", false),
            ("example.test", "a.example.test:443", false),
            ("example.test", "example.test.evil.test:443", false),
            ("*.example.test", "a.b.example.test:80", true),
            ("*.example.test", "badexample.test:443", false),
            ("*.example.test", "example.test:443", false),
            ("example.test:8443", "example.test:443", false),
            ("*", "anything.test:25", false),
            ("internal:0", "0.0.0.0:80", false),
            ("internal:443", "internal:443", true),
            ("[::1]:80", "[0:0::1]:80", true),
        ] {
            assert_eq!(
                rule.parse::<Rule>().unwrap().names(&destination(to)),
                named,
                "{rule} {to}"
            );
        }
        for rule in [
            "",
            "https://a.test",
            "a.test/path",
            "a.*.test",
            "*a.test",
            "internal:*",
            "a.test:http",
            "@pypy",
        ] {
            assert!(rule.parse::<Rule>().is_err(), "{rule}");
        }
    }

    #[test]
    fn only_public_addresses_are_reached_unless_the_operator_lists_another() {
        let reaches = |rules: &[&str], to, address: &str| {
            let rules: Vec<_> = rules.iter().map(|rule| rule.parse().unwrap()).collect();
            may_reach(&rules, &destination(to), address.parse().unwrap())
        };
        for address in [
            "127.0.0.2",
            "0.0.0.0",
            "10.0.0.1",
            "172.31.0.1",
            "192.168.1.1",
            "169.254.169.254",
            "100.100.100.200",
            "168.63.129.16",
            "224.0.0.1",
            "::1",
            "::",
            "::ffff:10.0.0.1",
            "::10.0.0.1",
            "fe80::1",
            "fd00:ec2::254",
            "64:ff9b::a9fe:a9fe",
            "2002:a00:1::",
            "ff02::1",
        ] {
            assert!(
                !reaches(&["*", "a.test"], "a.test:443", address),
                "{address}"
            );
        }
        assert!(
            ["1.1.1.1", "172.32.0.1", "2606:4700::1", "64:ff9b::101:101"]
                .iter()
                .all(|address| reaches(&[], "a.test:443", address))
        );
        assert!(
            reaches(&["internal:a.test"], "a.test:443", "10.0.0.1")
                && reaches(&["10.0.0.1"], "a.test:443", "10.0.0.1")
        );
        assert!(
            !reaches(&["10.0.0.1:80"], "a.test:443", "10.0.0.1")
                && !reaches(&["internal:b.test"], "a.test:443", "10.0.0.1")
        );
        assert_eq!(destination("0x7f.1:80").to_string(), "127.0.0.1:80");
    }
}
