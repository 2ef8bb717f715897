//! What may be asked of a credential route.

use percent_encoding::percent_decode_str;

/// On the gateway, a route's name follows this.
pub const ROUTES_PATH: &str = "/routes/";
/// Servers and the proxies before them may each decode a path once.
const DECODINGS: usize = 4;

#[derive(Clone, Debug)]
pub struct Scope {
    pub methods: Vec<String>,
    /// Each allows itself, and what is below it.
    pub paths: Vec<String>,
}

impl Scope {
    /// `path` is relative to the route's URL.
    pub fn check(&self, method: &str, path: &str, query: &str) -> Result<(), String> {
        let covers = |prefix: &String| {
            path.strip_prefix(prefix.trim_end_matches('/'))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        if !self.methods.iter().any(|allowed| allowed == method) {
            Err(format!(
                "this route allows only {}",
                self.methods.join(", ")
            ))
        } else if !is_plain_path(path) {
            Err("the path could lead out of this route".into())
        } else if !self.paths.iter().any(covers) {
            Err(format!(
                "this route allows only paths below {}",
                self.paths.join(", ")
            ))
        } else if url::form_urlencoded::parse(query.as_bytes())
            .any(|(name, _)| name.eq_ignore_ascii_case("_method"))
        {
            Err("some servers take `_method` for the request's method".into())
        } else {
            Ok(())
        }
    }
}

pub fn is_a_write(method: &str) -> bool {
    !["GET", "HEAD"].contains(&method)
}

/// Whether no server could read it as going up a level. An encoded slash is fine: npm's scoped names have one.
pub fn is_plain_path(path: &str) -> bool {
    let decoded = (0..DECODINGS).fold(path.to_owned(), |path, _| {
        percent_decode_str(&path).decode_utf8_lossy().into()
    });
    let goes_up = |segment: &str| {
        segment
            .split(';')
            .next()
            .is_some_and(|name| name.trim() == "..")
    };
    percent_decode_str(&decoded).eq(decoded.bytes())
        && !decoded.contains(['\\', '\u{fffd}'])
        && !decoded.contains(char::is_control)
        && !decoded.split(['/', '?', '#']).any(goes_up)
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
        assert!(
            scope.check("POST", "/simple", "").is_err()
                && scope.check("GET", "/simple", "%5Fmethod=PUT").is_err()
        );
    }
}
