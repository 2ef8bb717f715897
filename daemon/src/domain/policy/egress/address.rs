//! Tells public IP addresses from those of the host, its networks and its cloud.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Returns true if anyone on the internet could reach `address`.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    match address.octets() {
        // "This network", and loopback.
        [0 | 127, ..] => false,
        // Private networks.
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => false,
        // Carrier-grade NAT.
        [100, 64..=127, ..] => false,
        // Link-local addresses, where clouds serve their metadata.
        [169, 254, ..] => false,
        // Azure's host services.
        [168, 63, 129, 16] => false,
        // Protocol assignments, and benchmarking.
        [192, 0, 0, _] | [198, 18..=19, ..] => false,
        // Multicast, and reserved addresses.
        [224..=255, ..] => false,
        _ => !address.is_documentation(),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 leads to the IPv4 address in the last 32 bits.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
            is_public_v4(Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        // Teredo and 6to4 can wrap any IPv4 address.
        [0x2001, 0..=0x1ff, ..] | [0x2002, ..] => false,
        // Documentation.
        [0x2001, 0xdb8, ..] => false,
        [first, ..] => (0x2000..=0x3ffe).contains(&first),
    }
}
