//! Reads `model.headers`, the headers that the gateway adds to each call.

use std::path::Path;

use http::{HeaderName, HeaderValue};
use toml::de::DeValue;

use super::{
    error::{Fault, Place},
    reader::Table,
    secret::{Format, Secret},
    values,
};

const MAX_HEADERS: usize = 32;
/// These describe the request itself, so only the gateway can set them.
const RESERVED: [&str; 7] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "host",
    "transfer-encoding",
];
/// A header whose name ends in one of these carries a credential.
const SECRET_ENDINGS: [&str; 5] = ["authorization", "auth", "key", "secret", "token"];

/// One header of the config.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub name: HeaderName,
    pub text: HeaderText,
}

/// A header's value, or where that is kept.
#[derive(Clone, Debug, PartialEq)]
pub enum HeaderText {
    /// The config has the value itself.
    Plain(HeaderValue),
    /// The value is a secret, which is masked like a key.
    Secret(Secret),
}

/// Reads the key. Returns `None` if it is absent, and also after a report.
pub(super) fn read(table: &mut Table<'_>) -> Option<Vec<Header>> {
    let directory = table.directory();
    let entries = table.located("headers", |value| match value.as_table() {
        Some(entries) if entries.len() <= MAX_HEADERS => Ok(entries),
        _ => Err(Fault::new(
            format!("must be a table of at most {MAX_HEADERS} headers"),
            r#"Write it like { anthropic-workspace-id = "ID" }."#,
        )),
    })?;

    let place = &entries.place;
    let parsed = entries.value.iter();
    let parsed =
        parsed.map(|(name, text)| parse(name.get_ref(), text.get_ref(), &directory, place));
    let headers: Result<_, _> = parsed.collect();
    headers.map_err(|fault| table.report(fault.at(place))).ok()
}

fn parse(name: &str, text: &DeValue<'_>, directory: &Path, place: &Place) -> Result<Header, Fault> {
    let name = HeaderName::try_from(name).map_err(|_| {
        let remedy = "Use letters, digits and hyphens, with no colon.";
        Fault::new(format!("{name:?} is not the name of a header"), remedy)
    })?;
    if RESERVED.contains(&name.as_str()) {
        let cause = format!("cannot set {name}, which Cordon sets itself");
        return Err(Fault::new(cause, "Remove that header."));
    }

    let is_a_credential = SECRET_ENDINGS.iter().any(|it| name.as_str().ends_with(it));
    let text = if text.is_table() || is_a_credential {
        HeaderText::Secret(Secret::parse(text, directory, Format::Header, place)?)
    } else {
        let plain = values::text(text)?;
        let value = HeaderValue::try_from(&plain).ok();
        HeaderText::Plain(value.filter(|_| plain.is_ascii()).ok_or_else(|| {
            let cause = format!("the value of {name} is not one line of ASCII");
            Fault::new(cause, "Remove the other characters.")
        })?)
    };
    Ok(Header { name, text })
}
