//! What may be asked of a credential route.

use percent_encoding::percent_decode_str;

/// The start of a route's path on the gateway. The route's name follows it.
pub const ROUTES_PATH: &str = "/routes/";
/// How often a path is decoded. A server, and each proxy before it, may decode the path once.
const DECODINGS: usize = 4;

/// The requests that a credential route passes on.
#[derive(Clone, Debug)]
pub struct Scope {
    pub methods: Vec<String>,
    /// Each path allows itself, and all that is below it.
    pub paths: Vec<String>,
}

impl Scope {
    /// Returns a message if the request is out of scope. `path` is relative to the route's URL.
    pub fn check(&self, method: &str, path: &str, query: &str) -> Result<(), String> {
        if !self.methods.iter().any(|allowed| allowed == method) {
            let methods = self.methods.join(", ");
            return Err(format!("this route allows only {methods}"));
        }
        if !is_plain_path(path) {
            return Err("the path could lead out of this route".into());
        }
        if !self.paths.iter().any(|prefix| is_within(path, prefix)) {
            let paths = self.paths.join(", ");
            return Err(format!("this route allows only paths below {paths}"));
        }
        if overrides_the_method(query) {
            return Err("some servers take `_method` for the request's method".into());
        }
        Ok(())
    }
}

/// Returns true for every method but `GET` and `HEAD`.
pub fn is_a_write(method: &str) -> bool {
    !["GET", "HEAD"].contains(&method)
}

/// Returns true if no server could read `path` as going up a level.
///
/// An encoded slash is allowed, since npm's scoped names have one.
pub fn is_plain_path(path: &str) -> bool {
    let mut decoded = path.to_owned();
    for _ in 0..DECODINGS {
        decoded = percent_decode_str(&decoded).decode_utf8_lossy().into();
    }

    let is_fully_decoded = percent_decode_str(&decoded).eq(decoded.bytes());
    let has_odd_characters =
        decoded.contains(['\\', char::REPLACEMENT_CHARACTER]) || decoded.contains(char::is_control);
    let goes_up = decoded.split(['/', '?', '#']).any(names_the_parent);
    is_fully_decoded && !has_odd_characters && !goes_up
}

/// Some servers drop what follows a `;` in a segment.
fn names_the_parent(segment: &str) -> bool {
    let name = segment.split(';').next().unwrap_or_default();
    name.trim() == ".."
}

fn is_within(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn overrides_the_method(query: &str) -> bool {
    let mut pairs = url::form_urlencoded::parse(query.as_bytes());
    pairs.any(|(name, _)| name.eq_ignore_ascii_case("_method"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_stays_within_its_methods_and_paths() {
        let scope = Scope {
            methods: vec!["GET".into()],
            paths: vec!["/simple/".into()],
        };
        for path in [
            "/simple",
            "/simple/",
            "/simple/@a%2fb",
            "/simple/a..b",
            "/simple/100%25.txt",
        ] {
            assert_eq!(scope.check("GET", path, "a=b"), Ok(()), "{path}");
        }
        for path in [
            "/",
            "/simpler",
            "//simple",
            "/simple/../a",
            "/simple/%2e%2E/a",
            "/simple/..%2fa",
            "/simple/%252e%252e/a",
            "/simple/..;/a",
            "/simple/..%5ca",
            "/simple/%c0%ae%c0%ae/a",
            "/simple/.%00./a",
        ] {
            assert!(scope.check("GET", path, "").is_err(), "{path}");
        }
        assert!(scope.check("POST", "/simple", "").is_err());
        assert!(scope.check("GET", "/simple", "%5Fmethod=PUT").is_err());
    }
}
