//! The variables that the config may give a step or a service, and those that are Cordon's own.

use std::collections::BTreeMap;

use url::Url;

use crate::domain::text::secrets::Scanner;

/// Plain environment variables, by name.
pub type Variables = BTreeMap<String, String>;

/// Where package managers keep what they fetch, within the output directory.
pub const CACHES: [(&str, &str); 20] = [
    ("CORDON_CACHE", "cache"),
    ("CARGO_HOME", "cache/cargo"),
    ("PIP_CACHE_DIR", "cache/pip"),
    ("PYTHONUSERBASE", "cache/python"),
    ("UV_CACHE_DIR", "cache/uv"),
    ("npm_config_cache", "cache/npm"),
    ("npm_config_prefix", "cache"),
    ("UV_TOOL_DIR", "cache/uv-tools"),
    ("UV_TOOL_BIN_DIR", "cache/bin"),
    ("PIPX_HOME", "cache/pipx"),
    ("PIPX_BIN_DIR", "cache/bin"),
    ("GOPATH", "cache/go"),
    ("GOMODCACHE", "cache/go/pkg/mod"),
    ("GOCACHE", "cache/go-build"),
    ("POETRY_CACHE_DIR", "cache/poetry"),
    ("COREPACK_HOME", "cache/corepack"),
    ("YARN_GLOBAL_FOLDER", "cache/yarn"),
    ("GRADLE_USER_HOME", "cache/gradle"),
    ("MAVEN_USER_HOME", "cache/maven-wrapper"),
    ("COURSIER_CACHE", "cache/coursier"),
];

/// The names under which common tools look for a file of certificate authorities.
pub const CA_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
];

/// The names under which common tools look for a proxy.
pub const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];

/// The names under which those tools look for the hosts that need no proxy.
pub const NO_PROXY_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];

const OWN_PREFIX: &str = "CORDON_";
const ABOUT_THE_USER: [&str; 4] = ["HOME", "USER", "LOGNAME", "PATH"];
const MAX_VALUE_BYTES: usize = 32 << 10;

/// Says why a step cannot have this variable, if it cannot.
pub fn variable_problem(name: &str, value: &str) -> Option<String> {
    let mut own = ABOUT_THE_USER
        .into_iter()
        .chain(PROXY_VARIABLES)
        .chain(NO_PROXY_VARIABLES)
        .chain(CA_VARIABLES)
        .chain(CACHES.map(|(name, _)| name));
    if own.any(|own| own == name) {
        return Some(is_cordons_own(name));
    }
    service_variable_problem(name, value)
}

/// Says why a service cannot have this variable, if it cannot. The text never repeats the value.
pub fn service_variable_problem(name: &str, value: &str) -> Option<String> {
    // Some images take their settings in names such as `discovery.type`.
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if !starts_well || !name.chars().all(is_allowed) {
        return Some(format!("{name:?} is not the name of a variable"));
    }
    if name.starts_with(OWN_PREFIX) {
        return Some(is_cordons_own(name));
    }

    if value.len() > MAX_VALUE_BYTES {
        return Some(format!("the value of {name} is longer than 32 KiB"));
    }
    if value.contains('\0') {
        return Some(format!("the value of {name} holds a NUL character"));
    }

    let kind = Scanner::new([]).mask(&mut value.to_owned());
    let kind = kind.or(opens_another_host(value).then_some("a password for another host"));
    kind.map(|kind| format!("the value of {name} looks like a real credential ({kind})"))
}

fn is_cordons_own(name: &str) -> String {
    format!("{name} is one of Cordon's own variables")
}

/// A password for a service is no secret. A service is on the loopback, or goes by a plain name.
fn opens_another_host(value: &str) -> bool {
    let Ok(url) = Url::parse(value) else {
        return false;
    };
    let host = url.host_str().unwrap_or_default();
    let is_local = host.starts_with("127.") || host == "[::1]" || host == "0.0.0.0";
    let is_a_plain_name = !host.contains(['.', ':']);
    url.password().is_some() && !is_local && !is_a_plain_name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_of_a_service_is_plain_text_and_that_of_another_host_is_not() {
        let is_refused = |host: &str| {
            let url = format!("postgres://app:Xk29fjq8sLw1@{host}:5432/app");
            variable_problem("DATABASE_URL", &url).is_some()
        };
        for host in ["127.0.0.1", "localhost", "db", "[::1]"] {
            assert!(!is_refused(host), "{host}");
        }
        for host in ["db.example.com", "10.0.0.7"] {
            assert!(is_refused(host), "{host}");
        }
    }

    #[test]
    fn a_service_may_have_a_home_of_its_own_but_no_variable_of_the_helpers() {
        assert!(variable_problem("HOME", "/data").is_some());
        assert_eq!(service_variable_problem("HOME", "/data"), None);
        assert_eq!(service_variable_problem("discovery.type", "single"), None);
        assert!(service_variable_problem("CORDON_HELPER_DISK", "0").is_some());
        assert!(service_variable_problem("A=B", "c").is_some());
    }
}
