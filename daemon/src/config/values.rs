//! The kinds of value that a key can take.

use std::{
    ops::RangeInclusive,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use bytesize::ByteSize;
use directories::BaseDirs;
use jiff::{Span, SpanRelativeTo};
use strum::VariantNames;
use toml::de::DeValue;
use url::{Host, Url};

use super::reader::{Fault, fault};

pub fn text(value: &DeValue<'_>) -> Result<String, Fault> {
    match value.as_str() {
        Some(text) if text.trim().is_empty() => {
            Err(fault("is empty", "Give it a value, or remove the key."))
        }
        Some(text) if text.contains('\0') => {
            Err(fault("holds a NUL character", "Remove that character."))
        }
        Some(text) => Ok(text.into()),
        None => Err(fault(
            format!("must be text, not {}", value.type_str()),
            "Put it in double quotes.",
        )),
    }
}

pub fn flag(value: &DeValue<'_>) -> Result<bool, Fault> {
    value.as_bool().ok_or_else(|| {
        fault(
            "must be true or false",
            "Write one of them, without quotes.",
        )
    })
}

pub fn number<N: TryFrom<u64>>(
    value: &DeValue<'_>,
    range: RangeInclusive<u64>,
) -> Result<N, Fault> {
    let number = value
        .as_integer()
        .and_then(|number| u64::from_str_radix(number.as_str(), number.radix()).ok());
    number
        .filter(|number| range.contains(number))
        .and_then(|number| number.try_into().ok())
        .ok_or_else(|| {
            let cause = format!(
                "must be a whole number from {} to {}",
                range.start(),
                range.end()
            );
            fault(cause, "Write one, without quotes.")
        })
}

pub fn decimal(value: &DeValue<'_>, range: RangeInclusive<f64>) -> Result<f64, Fault> {
    let decimal = match value.as_float() {
        Some(decimal) => decimal.as_str().parse().ok(),
        None => number::<u32>(value, 0..=u32::MAX.into())
            .ok()
            .map(f64::from),
    };
    let cause = || format!("must be a number from {} to {}", range.start(), range.end());
    decimal
        .filter(|decimal| range.contains(decimal))
        .ok_or_else(|| fault(cause(), "Write one, without quotes."))
}

pub fn list<T>(
    value: &DeValue<'_>,
    example: &str,
    item: impl Fn(&DeValue<'_>) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    let items = value
        .as_array()
        .ok_or_else(|| fault("must be a list", format!("Write it like {example}.")))?;
    items.iter().map(|entry| item(entry.get_ref())).collect()
}

pub fn command(value: &DeValue<'_>) -> Result<Vec<String>, Fault> {
    let example = r#"["sh", "-c", "…"]"#;
    let unusable = || {
        fault(
            "must be a program and its arguments, all as text",
            format!("Write it like {example}."),
        )
    };
    let words = list(value, example, |word| {
        word.as_str()
            .filter(|word| !word.contains('\0'))
            .map(String::from)
            .ok_or_else(unusable)
    })?;
    if words.first().is_none_or(String::is_empty) {
        Err(unusable())
    } else {
        Ok(words)
    }
}

pub fn choice<T: FromStr + VariantNames>(value: &DeValue<'_>) -> Result<T, Fault> {
    value
        .as_str()
        .and_then(|word| word.parse().ok())
        .ok_or_else(|| {
            let choices: Vec<_> = T::VARIANTS
                .iter()
                .map(|choice| format!("{choice:?}"))
                .collect();
            fault(
                "is not one of its choices",
                format!("Use {}.", choices.join(" or ")),
            )
        })
}

pub fn duration(value: &DeValue<'_>, least: Duration) -> Result<Duration, Fault> {
    days_at_most(value, least, 30)
}

pub fn days_at_most(value: &DeValue<'_>, least: Duration, days: u64) -> Result<Duration, Fault> {
    let remedy = r#"Write a number and a unit in quotes, such as "90s", "1h30m" or "7d"."#;
    let span = value
        .as_str()
        .and_then(|text| text.trim().parse::<Span>().ok());
    match span.and_then(|span| {
        Duration::try_from(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?).ok()
    }) {
        Some(duration) if (least..=Duration::from_hours(days * 24)).contains(&duration) => {
            Ok(duration)
        }
        Some(_) => Err(fault(format!("must be from {least:?} to {days}d"), remedy)),
        None => Err(fault("is not a duration", remedy)),
    }
}

pub fn size(value: &DeValue<'_>, least: ByteSize) -> Result<u64, Fault> {
    let remedy = r#"Write a number and a unit in quotes, such as "512MiB" or "4GiB"."#;
    let text = value.as_str().unwrap_or_default().trim().to_lowercase();
    // A bare letter is binary, as it is to Docker.
    let text = if text.ends_with(['k', 'm', 'g', 't']) {
        text + "ib"
    } else {
        text
    };
    match text.parse::<ByteSize>() {
        Ok(size) if (least..=ByteSize::pib(1)).contains(&size) => Ok(size.as_u64()),
        Ok(_) => Err(fault(format!("must be from {least} to 1 PiB"), remedy)),
        Err(_) => Err(fault("is not a size", remedy)),
    }
}

pub fn path(value: &DeValue<'_>, directory: &Path) -> Result<PathBuf, Fault> {
    Ok(directory
        .join(expand_home(&text(value)?)?)
        .components()
        .collect())
}

/// For a path that no shell has seen.
pub fn expand_home(text: &str) -> Result<PathBuf, Fault> {
    let Ok(rest) = Path::new(text).strip_prefix("~") else {
        return Ok(text.into());
    };
    let base = BaseDirs::new()
        .ok_or_else(|| fault("there is no home directory", "Write the whole path."))?;
    Ok(base.home_dir().join(rest))
}

pub fn api_url(value: &DeValue<'_>) -> Result<Url, Fault> {
    let remedy = r#"Use "https://api.github.com", "https://HOST/api/v3" for GitHub Enterprise Server, or "https://HOST/api/v1" for Gitea and Forgejo."#;
    let url = Url::parse(text(value)?.trim())
        .map_err(|error| fault(format!("is not a URL: {error}"), remedy))?;
    if !is_protected_url(&url) {
        return Err(fault(
            "must be https (or http on loopback), with no user, password or query",
            remedy,
        ));
    }
    if url.host_str() == Some("github.com") {
        return Err(fault("is GitHub's website, not its API", remedy));
    }
    Ok(url)
}

/// Whether a credential may be sent to this address, and the address itself holds none.
pub fn is_protected_url(url: &Url) -> bool {
    let loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let bare = url.username().is_empty()
        && url.password().is_none()
        && url.query().or(url.fragment()).is_none();
    bare && (url.scheme() == "https" || url.scheme() == "http" && loopback)
}
