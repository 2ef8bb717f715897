//! Reads the `[[route]]` tables, and each repository's choice among them.

use std::time::Duration;

use http::{HeaderName, header};
use toml::de::DeValue;
use url::Url;

use super::{
    error::Fault,
    reader::Table,
    secret::{Format, Secret},
    values,
};
use crate::domain::{
    policy::route::{Scope, is_plain_path},
    sandbox::Confinement,
};

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];
const REQUIRED_KEYS: [&str; 3] = ["route.name", "route.url", "route.secret"];

/// A service that workers reach through the gateway, which adds the service's secret.
#[derive(Clone, Debug)]
pub struct CredentialRoute {
    /// The name by which repositories and workers choose the route. It has only lower-case
    /// letters, digits and `-`.
    pub name: String,
    /// The address of the service. It uses https, or http on loopback.
    pub url: Url,
    /// The secret that the gateway adds to each request.
    pub secret: Secret,
    /// How the secret is written in the header.
    pub auth: Auth,
    /// The header that carries the secret.
    pub header: HeaderName,
    /// The methods and paths that workers may use.
    pub scope: Scope,
    /// How long a request that writes waits for a person's answer.
    pub approval_timeout: Duration,
}

/// How the gateway writes a route's secret in a header.
#[derive(Clone, Copy, Debug, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Auth {
    /// As `Bearer SECRET`.
    Bearer,
    /// As `Token SECRET`.
    Token,
    /// With HTTP's basic scheme. The secret is `USER:PASSWORD`.
    Basic,
    /// As the header's whole value.
    Plain,
}

/// Reads every route. One that lacks a required key or repeats a name is reported and left out.
pub(super) fn read_all(top: &mut Table<'_>) -> Vec<CredentialRoute> {
    let mut routes: Vec<CredentialRoute> = Vec::new();
    for mut table in top.tables("route") {
        let Some(route) = read_one(&mut table) else {
            continue;
        };

        if routes.iter().any(|other| other.name == route.name) {
            let fault = Fault::new(
                format!("{} is listed twice", route.name),
                "Give one of the two routes another `name`.",
            );
            table.report(fault.at(&table.place));
        } else {
            routes.push(route);
        }
    }
    routes
}

/// Returns the routes that a repository's key `routes` names, and lets its sandbox reach them. A
/// repository gets no other route.
pub(super) fn grant(
    repo: &mut Table<'_>,
    all: &[CredentialRoute],
    confinement: Option<&mut Confinement>,
) -> Vec<CredentialRoute> {
    // A route with a problem is not in `all`, and its name must not be reported as well.
    let all_were_read = !REQUIRED_KEYS.iter().any(|key| repo.has_refused(key));
    let find = |value: &DeValue<'_>| {
        let name = values::text(value)?;
        let found = all.iter().find(|route| route.name == name);
        if found.is_none() && all_were_read {
            return Err(Fault::new(
                "names a route that no [[route]] has",
                "Add a [[route]] section with that name, or correct the name.",
            ));
        }
        Ok(found.cloned())
    };

    let named = repo.located("routes", |value| {
        values::list(value, r#"["registry"]"#, find)
    });
    let Some(named) = named else {
        return Vec::new();
    };
    let routes: Vec<_> = named.value.into_iter().flatten().collect();

    match confinement {
        Some(Confinement::Isolated(sandbox)) => {
            sandbox.reach.routes = routes.iter().map(|route| route.name.clone()).collect();
        }
        Some(Confinement::Host) if !routes.is_empty() => {
            let fault = Fault::new(
                "with the host executor, any user could reach these routes",
                r#"Remove this key, or use executor = "oci"."#,
            );
            repo.report(fault.at(&named.place));
        }
        Some(Confinement::Host) | None => {}
    }
    routes
}

fn read_one(table: &mut Table<'_>) -> Option<CredentialRoute> {
    let name = table.value("name", name);
    let url = table.value("url", url);
    let secret = Secret::read(table, "secret", Format::Token);
    let header = table.value("header", header_name);
    let auth = table.value("auth", values::choice);
    let methods = table.value("methods", |value| {
        values::list(value, r#"["GET", "HEAD"]"#, method)
    });
    let paths = table.value("paths", |value| values::list(value, r#"["/simple"]"#, path));
    let approval_timeout = table.value("approval_timeout", |value| {
        values::duration(value, Duration::from_secs(1))
    });
    table.report_unknown_keys();

    if name.is_none() {
        table.report_missing("route.name", r#"Under [[route]], set name = "registry"."#);
    }
    if url.is_none() {
        let remedy = r#"Under [[route]], set url = "https://HOST/PATH"."#;
        table.report_missing("route.url", remedy);
    }
    if secret.is_none() {
        let remedy = r#"Under [[route]], set secret = { env = "NAME" }."#;
        table.report_missing("route.secret", remedy);
    }

    let default_auth = match header {
        Some(_) => Auth::Plain,
        None => Auth::Bearer,
    };
    Some(CredentialRoute {
        name: name?,
        url: url?,
        secret: secret?,
        auth: auth.unwrap_or(default_auth),
        header: header.unwrap_or(header::AUTHORIZATION),
        scope: Scope {
            methods: methods.unwrap_or_else(|| vec!["GET".into(), "HEAD".into()]),
            paths: paths.unwrap_or_else(|| vec!["/".into()]),
        },
        approval_timeout: approval_timeout.unwrap_or(Duration::from_mins(10)),
    })
}

/// Parses a route's name, which becomes part of a URL and of a variable's name.
fn name(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = values::text(value)?;
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if !name.chars().all(is_allowed) {
        return Err(Fault::new(
            "has a character that a route's name cannot have",
            r#"Use only lower-case letters, digits and "-"."#,
        ));
    }
    Ok(name)
}

fn url(value: &DeValue<'_>) -> Result<Url, Fault> {
    let remedy = r#"Write it like "https://HOST/PATH"."#;
    match Url::parse(values::text(value)?.trim()) {
        Ok(url) if values::is_protected_url(&url) => Ok(url),
        _ => Err(values::unprotected_url(remedy)),
    }
}

fn header_name(value: &DeValue<'_>) -> Result<HeaderName, Fault> {
    let remedy = r#"Write it like "X-Api-Key"."#;
    values::text(value)?
        .parse()
        .map_err(|_| Fault::new("is not the name of a header", remedy))
}

fn method(value: &DeValue<'_>) -> Result<String, Fault> {
    let method = values::text(value)?.to_uppercase();
    if !METHODS.contains(&method.as_str()) {
        return Err(Fault::new(
            "has an unknown method",
            "Use GET, HEAD, POST, PUT, PATCH or DELETE.",
        ));
    }
    Ok(method)
}

fn path(value: &DeValue<'_>) -> Result<String, Fault> {
    let path = values::text(value)?;
    let is_usable = path.starts_with('/') && is_plain_path(&path) && !path.contains(['*', '?']);
    if !is_usable {
        return Err(Fault::new(
            "has an entry that is not the start of a path",
            r#"Write each entry as a path below `url`, like "/simple", with no "*" or "?"."#,
        ));
    }
    Ok(path)
}
