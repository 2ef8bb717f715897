//! Tests of allowlist rules, and of which addresses count as public.

use std::net::Ipv4Addr;

use super::{
    destination::Destination,
    rule::{Rule, may_reach},
};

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
        let network = u32::from_be_bytes([start[0], start[1], 0, 0]);
        let address = Ipv4Addr::from_bits(network | bits >> length);
        let number = address.to_bits();
        let [a, b, c, d] = address.octets();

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

        let rules = ["*".parse().unwrap()];
        for host in spellings {
            let to = Destination::new(&host, 443).unwrap();
            assert!(!may_reach(&rules, &to, to.address().unwrap()), "{host}");
        }
    }

    #[test]
    fn a_rule_names_no_host_that_only_contains_it(
        name in "[a-w]{1,8}\\.test",
        more in "[a-w]{1,8}",
    ) {
        let names = |rule: &str, host: &str| {
            rule.parse::<Rule>().unwrap().names(&Destination::new(host, 443).unwrap())
        };
        let below = format!("*.{name}");
        assert!(names(&name, &name.to_uppercase()));
        assert!(names(&below, &format!("{more}.{name}")));

        let others = [format!("{more}{name}"), format!("{name}.{more}"), format!("{name}{more}")];
        for host in others {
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
    assert!(reaches(&["internal:a.test"], "a.test:443", "10.0.0.1"));
    assert!(reaches(&["10.0.0.1"], "a.test:443", "10.0.0.1"));
    assert!(!reaches(&["10.0.0.1:80"], "a.test:443", "10.0.0.1"));
    assert!(!reaches(&["internal:b.test"], "a.test:443", "10.0.0.1"));
    assert_eq!(destination("0x7f.1:80").to_string(), "127.0.0.1:80");
}
