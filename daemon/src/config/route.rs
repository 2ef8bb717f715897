//! The `[[route]]` tables, and each repository's choice among them.

use std::time::Duration;

use http::{HeaderName, Method, header};
use toml::de::DeValue;
use url::Url;

use super::{
    Secret,
    reader::{Fault, Table, fault},
    values,
};
use crate::domain::{
    policy::route::{Scope, is_plain_path},
    sandbox::Confinement,
};

const METHODS: [Method; 6] = [
    Method::GET,
    Method::HEAD,
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::DELETE,
];

/// A service that workers reach through the gateway, which adds its secret.
#[derive(Clone, Debug)]
pub struct CredentialRoute {
    pub name: String,
    pub url: Url,
    pub secret: Secret,
    pub auth: Auth,
    pub header: HeaderName,
    pub scope: Scope,
    /// How long a write waits for a person.
    pub approval_timeout: Duration,
}

#[derive(Clone, Copy, Debug, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Auth {
    Bearer,
    Token,
    /// The secret is `USER:PASSWORD`.
    Basic,
    /// The secret is the header's whole value.
    Plain,
}

pub fn read_all(top: &mut Table<'_>) -> Vec<CredentialRoute> {
    let mut routes: Vec<CredentialRoute> = Vec::new();
    for mut table in top.tables("route") {
        match read_one(&mut table) {
            Some(route) if routes.iter().any(|other| other.name == route.name) => {
                table.report(
                    fault(
                        format!("{} is listed twice", route.name),
                        "Rename one of them.",
                    )
                    .at(&table.place),
                );
            }
            route => routes.extend(route),
        }
    }
    routes
}

/// A repository gets only the routes that it names.
pub fn chosen(
    repo: &mut Table<'_>,
    all: &[CredentialRoute],
    confinement: Option<&mut Confinement>,
) -> Vec<CredentialRoute> {
    let is_broken = ["route.name", "route.url", "route.secret"]
        .iter()
        .any(|key| repo.has_refused(key));
    let find = |value: &DeValue<'_>| {
        let name = values::text(value)?;
        match all.iter().find(|route| route.name == name) {
            None if !is_broken => Err(fault(
                "names a route that no [[route]] has",
                "Add that [[route]], or correct the name.",
            )),
            found => Ok(found.cloned()),
        }
    };
    let Some(set) = repo.get("routes", |value| {
        values::list(value, r#"["registry"]"#, find)
    }) else {
        return Vec::new();
    };
    let routes: Vec<_> = set.value.into_iter().flatten().collect();
    match confinement {
        Some(Confinement::Isolated(sandbox)) => {
            sandbox.reach.routes = routes.iter().map(|route| route.name.clone()).collect()
        }
        Some(Confinement::Host) if !routes.is_empty() => {
            let cause = "on the host, any user could reach these routes";
            repo.report(fault(cause, r#"Remove it, or use executor = "oci"."#).at(&set.place));
        }
        _ => {}
    }
    routes
}

fn read_one(table: &mut Table<'_>) -> Option<CredentialRoute> {
    let (name, url, secret) = (
        table.value("name", name),
        table.value("url", url),
        Secret::named(table, "secret"),
    );
    let header = table.value("header", |value| {
        values::text(value)?.parse().map_err(|_| {
            fault(
                "is not the name of a header",
                r#"Write it like "X-Api-Key"."#,
            )
        })
    });
    let usual = if header.is_some() {
        Auth::Plain
    } else {
        Auth::Bearer
    };
    let auth = table.value("auth", values::choice).unwrap_or(usual);
    let methods = table.value("methods", |value| {
        values::list(value, r#"["GET", "HEAD"]"#, method)
    });
    let paths = table.value("paths", |value| values::list(value, r#"["/simple"]"#, path));
    let approval_timeout = table
        .value("approval_timeout", |value| {
            values::duration(value, Duration::from_secs(1))
        })
        .unwrap_or(Duration::from_secs(10 * 60));
    table.finish();
    for (key, is_set, example) in [
        ("name", name.is_some(), r#""registry""#),
        ("url", url.is_some(), r#""https://HOST/PATH""#),
        ("secret", secret.is_some(), r#"{ env = "NAME" }"#),
    ] {
        if !is_set {
            table.missing(
                &format!("route.{key}"),
                &format!("Under [[route]], set {key} = {example}."),
            );
        }
    }
    let scope = Scope {
        methods: methods.unwrap_or_else(|| vec!["GET".into(), "HEAD".into()]),
        paths: paths.unwrap_or_else(|| vec!["/".into()]),
    };
    Some(CredentialRoute {
        name: name?,
        url: url?,
        secret: secret?,
        auth,
        header: header.unwrap_or(header::AUTHORIZATION),
        scope,
        approval_timeout,
    })
}

/// It becomes part of a URL and of a variable's name.
fn name(value: &DeValue<'_>) -> Result<String, Fault> {
    Some(values::text(value)?)
        .filter(|name| {
            name.chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        })
        .ok_or_else(|| {
            fault(
                "is not a usable name",
                r#"Use small letters, digits and "-"."#,
            )
        })
}

fn url(value: &DeValue<'_>) -> Result<Url, Fault> {
    Url::parse(values::text(value)?.trim())
        .ok()
        .filter(values::is_protected_url)
        .ok_or_else(|| {
            fault(
                "must be https (or http on loopback), with no user, password or query",
                r#"Write it like "https://HOST/PATH"."#,
            )
        })
}

fn method(value: &DeValue<'_>) -> Result<String, Fault> {
    Some(values::text(value)?.to_uppercase())
        .filter(|name| METHODS.iter().any(|method| method == name.as_str()))
        .ok_or_else(|| {
            fault(
                "has an unknown method",
                "Use GET, HEAD, POST, PUT, PATCH or DELETE.",
            )
        })
}

fn path(value: &DeValue<'_>) -> Result<String, Fault> {
    Some(values::text(value)?)
        .filter(|path| path.starts_with('/') && is_plain_path(path) && !path.contains(['*', '?']))
        .ok_or_else(|| {
            fault(
                "has an entry that is not the start of a path",
                r#"Write each like "/simple", below `url`, with no "*"."#,
            )
        })
}
