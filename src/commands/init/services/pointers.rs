//! Picks out the variables of a CI job that point its tests at a service, such as `DATABASE_URL`.
//!
//! Each is rewritten for a step, where the service is on 127.0.0.1 and on its own port.

use std::collections::BTreeMap;

use super::suggestion::Suggestion;

const LOOPBACK: &str = "127.0.0.1";
/// The endings of the variables that go with one that ends in `HOST`, as `DB_USER` with `DB_HOST`.
const COMPANIONS: [&str; 7] = [
    "USER", "USERNAME", "PASSWORD", "PASS", "NAME", "DB", "DATABASE",
];
/// Words that a URL's scheme or a variable's name uses for a program, besides the program's name.
const OTHER_NAMES: [(&str, &[&str]); 7] = [
    ("postgres", &["postgresql", "pg", "db", "database"]),
    (
        "postgis",
        &["postgres", "postgresql", "pg", "db", "database"],
    ),
    ("mysql", &["mysql2", "db", "database"]),
    ("mariadb", &["mysql", "mysql2", "db", "database"]),
    ("mongo", &["mongodb"]),
    ("valkey", &["redis"]),
    ("rabbitmq", &["amqp"]),
];

/// Gives a suggestion those of a job's variables that point at it. The job calls it `host_name`.
pub fn add(suggestion: &mut Suggestion, host_name: &str, variables: &[(String, String)]) {
    let variables: BTreeMap<_, _> = variables
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .collect();
    let target = Target {
        service: suggestion,
        host_name,
    };

    let mut found = Vec::new();
    for (&name, &value) in &variables {
        if let Some(address) = target.rewritten_address(value) {
            found.push((name.into(), address));
        } else if let Some(prefix) = name.strip_suffix("HOST") {
            found.extend(target.host_and_companions(prefix, value, &variables));
        } else if let Some(prefix) = name.strip_suffix("PORT")
            && let Some(port) = target.port_behind(value)
            && target.is_named_in(prefix)
        {
            found.push((name.into(), port.to_string()));
        }
    }

    for (name, value) in found {
        suggestion.add_pointer(&name, &value);
    }
}

/// The service that variables may point at.
struct Target<'a> {
    service: &'a Suggestion,
    host_name: &'a str,
}

impl Target<'_> {
    /// Returns a URL or a `host:port` as a step needs it, if it is the service's.
    ///
    /// The text is taken apart here, since a URL parser refuses `jdbc:` forms and changes others.
    fn rewritten_address(&self, value: &str) -> Option<String> {
        let (scheme, rest) = value.split_once("://").unwrap_or(("", value));
        let authority = rest.split(['/', '?', ';']).next()?;
        let address = authority.rsplit('@').next()?;
        let (host, port) = match address.split_once(':') {
            Some((host, port)) => (host, Some(port)),
            None if scheme.is_empty() => return None,
            None => (address, None),
        };
        // An image such as `postgres:16` looks like an address, so a bare one needs a known port.
        if scheme.is_empty() && self.port_behind(port?).is_none() && !is_a_usual_port(port?) {
            return None;
        }

        let (host, port) = self.reached_at(host, port, scheme)?;
        let end = value.len() - rest.len() + authority.len();
        let before = &value[..end - address.len()];
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        Some(format!("{before}{host}{port}{}", &value[end..]))
    }

    /// Returns `{prefix}HOST` and the variables that go with it, if that host is the service.
    fn host_and_companions(
        &self,
        prefix: &str,
        host: &str,
        variables: &BTreeMap<&str, &str>,
    ) -> Vec<(String, String)> {
        let named = |ending: &str| format!("{prefix}{ending}");
        let value_of = |ending: &str| variables.get(named(ending).as_str()).copied();
        let Some((host, port)) = self.reached_at(host, value_of("PORT"), prefix) else {
            return Vec::new();
        };

        let mut found = vec![(named("HOST"), host.to_owned())];
        found.extend(port.map(|port| (named("PORT"), port.to_string())));
        // With no prefix, `USER` and `NAME` are about something else.
        for ending in COMPANIONS.into_iter().filter(|_| !prefix.is_empty()) {
            found.extend(value_of(ending).map(|value| (named(ending), value.into())));
        }
        found
    }

    /// Returns the host and port that a step must use, if the job's are the service's. `label` is
    /// a scheme or a variable's prefix, which decides where no port does.
    fn reached_at<'a>(
        &self,
        host: &'a str,
        port: Option<&str>,
        label: &str,
    ) -> Option<(&'a str, Option<u16>)> {
        // The service may get another name in the config, so its name is not relied on.
        if host == self.host_name {
            return Some((LOOPBACK, port.map(str::parse).transpose().ok()?));
        }
        if !["localhost", LOOPBACK, "0.0.0.0"].contains(&host) {
            return None;
        }
        match port {
            Some(port) => Some((host, Some(self.port_behind(port)?))),
            None => self.is_named_in(label).then_some((host, None)),
        }
    }

    /// Returns the service's own port, if the job reaches the service on this port of its host.
    fn port_behind(&self, port: &str) -> Option<u16> {
        let number: u16 = port.parse().ok()?;
        let mut ports = self.service.ports.iter();
        let port = ports.find(|port| port.outside.unwrap_or(port.inside) == number)?;
        Some(port.inside)
    }

    /// Returns true if a label such as `jdbc:postgresql` or `TEST_DB_` has a word for the service.
    fn is_named_in(&self, label: &str) -> bool {
        let program = self.service.program();
        let others = OTHER_NAMES.iter().find(|(name, _)| *name == program);
        let others = others.map_or(&[][..], |(_, others)| others);

        let label = label.to_ascii_lowercase();
        let mut words = label.split(|c: char| !c.is_ascii_alphanumeric());
        words.any(|word| word == program || word == self.host_name || others.contains(&word))
    }
}

/// Returns true for a port that needs no privilege, as nearly every service's does.
fn is_a_usual_port(text: &str) -> bool {
    text.parse::<u16>().is_ok_and(|port| port >= 1024)
}
