//! Formats times, ages and spend.

use cordon_proto::v1::Spend;
use jiff::Timestamp;

/// Formats a spend as tokens, followed by dollars if the config has prices.
pub fn spend(spend: &Spend) -> String {
    match spend.microdollars {
        Some(microdollars) => format!("{} tokens, {}", spend.tokens, dollars(microdollars)),
        None => format!("{} tokens", spend.tokens),
    }
}

/// Formats a spend in a few characters: as dollars if the config has prices, and else as tokens.
pub(crate) fn cost(spend: &Spend) -> String {
    match spend.microdollars {
        Some(microdollars) => dollars(microdollars),
        None => format!("{} tok", short_count(spend.tokens)),
    }
}

/// Formats a count in thousands or millions, such as `12k`.
pub(crate) fn short_count(count: i64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{}k", count / 1000),
        1_000_000.. => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Formats an amount of money to the cent, such as `$3.40`.
pub fn dollars(microdollars: i64) -> String {
    format!("${:.2}", microdollars as f64 / 1e6)
}

/// Formats the time since `then` in the largest unit that fits, such as `3h`.
///
/// `then` is in milliseconds since the Unix epoch. A time in the future gives `0s`.
pub fn age(then: i64, now: Timestamp) -> String {
    let seconds = (now.as_millisecond() - then).max(0) / 1000;
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..86400 => format!("{}h", seconds / 3600),
        86400.. => format!("{}d", seconds / 86400),
    }
}

/// Formats milliseconds since the Unix epoch, such as `2026-01-31 09:00:00 UTC`.
pub(crate) fn time(milliseconds: i64) -> String {
    Timestamp::from_millisecond(milliseconds)
        .unwrap_or_default()
        .strftime("%F %T UTC")
        .to_string()
}
