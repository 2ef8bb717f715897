//! Parses the kinds of value that many keys share, such as text, numbers, durations and sizes.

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

use super::error::Fault;

/// The longest duration that a key takes, unless it has a limit of its own.
const MAX_DAYS: u64 = 30;

/// Parses text that is not blank and has no NUL character. The text is not trimmed.
pub fn text(value: &DeValue<'_>) -> Result<String, Fault> {
    let Some(text) = value.as_str() else {
        let cause = format!("must be text, not {}", value.type_str());
        return Err(Fault::new(cause, "Put the value in double quotes."));
    };

    if text.trim().is_empty() {
        let remedy = "Give the key a value, or remove the key.";
        return Err(Fault::new("is empty", remedy));
    }
    if text.contains('\0') {
        let remedy = "Remove that character.";
        return Err(Fault::new("holds a NUL character", remedy));
    }
    Ok(text.into())
}

/// Parses `true` or `false`.
pub fn flag(value: &DeValue<'_>) -> Result<bool, Fault> {
    let remedy = "Write true or false, without quotes.";
    value
        .as_bool()
        .ok_or_else(|| Fault::new("must be true or false", remedy))
}

/// Parses a whole number within `range`.
pub fn number<N: TryFrom<u64>>(
    value: &DeValue<'_>,
    range: RangeInclusive<u64>,
) -> Result<N, Fault> {
    let (least, most) = range.clone().into_inner();
    let unusable = || {
        Fault::new(
            format!("must be a whole number from {least} to {most}"),
            "Write a number in that range, without quotes.",
        )
    };

    let integer = value.as_integer().ok_or_else(unusable)?;
    match u64::from_str_radix(integer.as_str(), integer.radix()) {
        Ok(number) if range.contains(&number) => number.try_into().map_err(|_| unusable()),
        _ => Err(unusable()),
    }
}

/// Parses a number within `range`, which may be written with or without a fraction.
pub fn decimal(value: &DeValue<'_>, range: RangeInclusive<f64>) -> Result<f64, Fault> {
    let decimal = match value.as_float() {
        Some(decimal) => decimal.as_str().parse().ok(),
        None => {
            let whole: Option<u32> = number(value, 0..=u32::MAX.into()).ok();
            whole.map(f64::from)
        }
    };

    match decimal {
        Some(decimal) if range.contains(&decimal) => Ok(decimal),
        _ => Err(Fault::new(
            format!("must be a number from {} to {}", range.start(), range.end()),
            "Write a number in that range, without quotes.",
        )),
    }
}

/// Parses a list, each entry with `item`. The remedy for any other kind of value shows `example`.
pub fn list<T>(
    value: &DeValue<'_>,
    example: &str,
    item: impl Fn(&DeValue<'_>) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    let Some(entries) = value.as_array() else {
        let remedy = format!("Write it like {example}.");
        return Err(Fault::new("must be a list", remedy));
    };
    entries.iter().map(|entry| item(entry.get_ref())).collect()
}

/// Parses a program and its arguments. The result always has a first word, which is not empty.
pub fn command(value: &DeValue<'_>) -> Result<Vec<String>, Fault> {
    let example = r#"["sh", "-c", "…"]"#;
    let unusable = || {
        Fault::new(
            "must be a program and its arguments, all as text",
            format!("Write it like {example}."),
        )
    };

    let words = list(value, example, |word| match word.as_str() {
        Some(word) if !word.contains('\0') => Ok(word.to_owned()),
        _ => Err(unusable()),
    })?;
    if words.first().is_none_or(String::is_empty) {
        return Err(unusable());
    }
    Ok(words)
}

/// Parses the name of one of an enum's variants, in any letter case. The remedy for any other
/// value lists them all.
pub fn choice<T: FromStr + VariantNames>(value: &DeValue<'_>) -> Result<T, Fault> {
    if let Some(word) = value.as_str()
        && let Ok(choice) = word.trim().to_lowercase().parse()
    {
        return Ok(choice);
    }

    let quoted: Vec<_> = T::VARIANTS.iter().map(|name| format!("{name:?}")).collect();
    Err(not_a_choice(format!("Use {}.", quoted.join(" or "))))
}

/// Makes the fault for a key that takes only a few values, which `remedy` must list.
pub fn not_a_choice(remedy: impl Into<String>) -> Fault {
    Fault::new("is not one of the values that this key takes", remedy)
}

/// Parses a duration such as `"1h30m"`, from `least` to [`MAX_DAYS`] days.
pub fn duration(value: &DeValue<'_>, least: Duration) -> Result<Duration, Fault> {
    duration_up_to_days(value, least, MAX_DAYS)
}

/// Parses a duration from `least` to `days` days.
pub fn duration_up_to_days(
    value: &DeValue<'_>,
    least: Duration,
    days: u64,
) -> Result<Duration, Fault> {
    let Some(duration) = value.as_str().and_then(parse_duration) else {
        return Err(Fault::new(
            "is not a duration",
            r#"Write a number and a unit in quotes, such as "90s", "1h30m" or "7d"."#,
        ));
    };

    let most = Duration::from_hours(days * 24);
    if !(least..=most).contains(&duration) {
        return Err(Fault::new(
            format!("must be from {least:?} to {days}d"),
            r#"Write a duration in that range, such as "90s", "1h30m" or "7d"."#,
        ));
    }
    Ok(duration)
}

fn parse_duration(text: &str) -> Option<Duration> {
    let span: Span = text.trim().parse().ok()?;
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    signed.try_into().ok()
}

/// Parses a size such as `"512MiB"`, from `least` to 1 PiB, and returns it in bytes.
pub fn size(value: &DeValue<'_>, least: ByteSize) -> Result<u64, Fault> {
    let mut text = value.as_str().unwrap_or_default().trim().to_lowercase();
    // A bare letter is a binary unit, as it is to Docker.
    if text.ends_with(['k', 'm', 'g', 't']) {
        text += "ib";
    }

    let Ok(size) = text.parse::<ByteSize>() else {
        return Err(Fault::new(
            "is not a size",
            r#"Write a number and a unit in quotes, such as "512MiB" or "4GiB"."#,
        ));
    };

    if !(least..=ByteSize::pib(1)).contains(&size) {
        return Err(Fault::new(
            format!("must be from {least} to 1 PiB"),
            r#"Write a size in that range, with a unit, such as "512MiB" or "4GiB"."#,
        ));
    }
    Ok(size.as_u64())
}

/// Refuses a key that only the named executor has, unless that executor `applies`.
pub fn only_with_executor(executor: &str, applies: bool) -> Result<(), Fault> {
    if applies {
        return Ok(());
    }
    Err(Fault::new(
        format!(r#"has no effect unless `executor` is "{executor}""#),
        format!(r#"Set executor = "{executor}" for this sandbox, or remove this key."#),
    ))
}

/// Parses a path, which may start with `~`. A relative path starts from `directory`.
pub fn path(value: &DeValue<'_>, directory: &Path) -> Result<PathBuf, Fault> {
    let path = directory.join(expand_home(&text(value)?)?);
    // This drops each `.`, and a slash at the end.
    Ok(path.components().collect())
}

/// Replaces a leading `~` with the user's home directory. Use it on a path that no shell has seen.
pub fn expand_home(text: &str) -> Result<PathBuf, Fault> {
    let Ok(rest) = Path::new(text).strip_prefix("~") else {
        return Ok(text.into());
    };

    let Some(base) = BaseDirs::new() else {
        return Err(Fault::new(
            "the path starts with `~`, but this user has no home directory",
            "Write the whole path.",
        ));
    };
    Ok(base.home_dir().join(rest))
}

/// Returns true if a credential may be sent to this address, and the address itself holds none.
///
/// The address must use https, or http on loopback. It must have no user, password, query or
/// fragment.
pub fn is_protected_url(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let is_private = url.scheme() == "https" || (url.scheme() == "http" && is_loopback);
    let has_user = !url.username().is_empty() || url.password().is_some();
    let has_suffix = url.query().is_some() || url.fragment().is_some();

    is_private && !has_user && !has_suffix
}

/// Makes the fault for an address that [`is_protected_url`] refuses.
pub fn unprotected_url(remedy: &str) -> Fault {
    let cause = "must be https (or http on loopback), with no user, password or query";
    Fault::new(cause, remedy)
}

/// Makes the fault for a key that only adjusts the key `needed`, which is not set.
pub fn no_effect_without(needed: &str) -> Fault {
    Fault::new(
        format!("has no effect without `{needed}`"),
        format!("Set `{needed}` beside it, or remove this key."),
    )
}
