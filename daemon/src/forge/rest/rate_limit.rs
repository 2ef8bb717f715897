//! Follows an account's rate limit from the forge's replies, and holds requests back under it.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;

use super::reply::Reply;
use crate::forge::error::{Error, Result};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);
const MAX_DOUBLINGS: u32 = 6;
/// What GitHub says when an account creates content too fast. The status may then be 403 or 422.
const TOO_QUICKLY: &str = "submitted too quickly";
/// A secondary limit may have no header. Only these words tell it from a missing permission.
const SECONDARY_LIMITS: [&str; 3] = ["rate limit", "abuse detection", TOO_QUICKLY];

/// What the forge has said about an account's rate limit.
#[derive(Default)]
pub struct RateLimit {
    /// How many requests are left, if the forge says.
    pub remaining: Option<u64>,
    held_until: Option<Timestamp>,
    /// When the last reply came. If that is in the future, the clock was set back: a hold is over.
    noted_at: Timestamp,
    refusals_in_a_row: u32,
}

impl RateLimit {
    /// Fails while the limit holds. To go on sending requests then would risk a ban.
    pub fn check(&self, forge_name: &str, now: Timestamp) -> Result<()> {
        let clock_was_set_back = self.noted_at > now;

        match self.held_until {
            Some(until) if until > now && !clock_was_set_back => Err(Error::Unavailable {
                cause: format!("{forge_name}'s rate limit holds until {until:.0}"),
                until: Some(until),
            }),
            _ => Ok(()),
        }
    }

    /// Learns from a reply. Fails if the reply refuses the request because of the limit.
    pub fn note(&mut self, reply: &Reply, now: Timestamp) -> Result<()> {
        let clock_was_set_back = self.noted_at > now + MINUTE;
        if clock_was_set_back {
            self.held_until = None;
        }
        self.noted_at = now;

        // Other resources, such as GraphQL, are counted apart.
        let resource = reply.header("x-ratelimit-resource");
        if resource.is_none_or(|resource| resource == "core") {
            self.remaining = number(reply, "x-ratelimit-remaining").or(self.remaining);
        }

        let until_reset = wait_for_reset(reply, now);
        let retry_after = number(reply, "retry-after").map(Duration::from_secs);
        let named_wait = retry_after.or(until_reset);

        if !is_refusal(reply, named_wait) {
            self.refusals_in_a_row = 0;
            if let Some(wait) = until_reset {
                self.hold(wait, now);
            }
            return Ok(());
        }

        // Requests that were under way together are refused together, and count once.
        let is_held = self.held_until.is_some_and(|until| until > now);
        self.refusals_in_a_row += u32::from(!is_held);
        let doublings = self.refusals_in_a_row.saturating_sub(1);
        let backoff = MINUTE * 2u32.pow(doublings.min(MAX_DOUBLINGS));
        self.hold(named_wait.unwrap_or(backoff), now);
        self.check(reply.forge.name, now)
    }

    /// Holds requests back for `wait`, unless they are already held for longer.
    fn hold(&mut self, wait: Duration, now: Timestamp) {
        let until = now + wait.clamp(SECOND, HOUR);
        self.held_until = self.held_until.max(Some(until));
    }
}

/// Returns whether a reply refuses the request because of a rate limit.
fn is_refusal(reply: &Reply, named_wait: Option<Duration>) -> bool {
    let says_so = || {
        let complaint = reply.complaint().to_lowercase();
        SECONDARY_LIMITS
            .iter()
            .any(|words| complaint.contains(words))
    };

    match reply.status {
        StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::FORBIDDEN => named_wait.is_some() || says_so(),
        StatusCode::UNPROCESSABLE_ENTITY => reply.complaint().contains(TOO_QUICKLY),
        _ => false,
    }
}

/// Returns how long it is until the limit resets, if no request is left.
fn wait_for_reset(reply: &Reply, now: Timestamp) -> Option<Duration> {
    if number(reply, "x-ratelimit-remaining") != Some(0) {
        return None;
    }

    let reset = number(reply, "x-ratelimit-reset")?;
    let seconds = reset.saturating_sub(now.as_second().unsigned_abs());
    Some(Duration::from_secs(seconds))
}

fn number(reply: &Reply, header: &str) -> Option<u64> {
    reply.header(header)?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::rest::conventions::TEST_FORGE;

    /// Notes a reply at second 0, and returns the second until which requests are held.
    fn held_after(
        limit: &mut RateLimit,
        status: u16,
        headers: &[(&str, &str)],
        message: &str,
    ) -> Option<i64> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let reply = Reply {
            forge: &TEST_FORGE,
            asked: "GET /user".into(),
            status: status.try_into().unwrap(),
            headers,
            body: format!(r#"{{"message":"{message}"}}"#).into(),
        };

        let refused = limit.note(&reply, Timestamp::UNIX_EPOCH).is_err();
        assert_eq!(refused, status != 200 && limit.held_until.is_some());
        limit.held_until.map(Timestamp::as_second)
    }

    #[test]
    fn the_wait_comes_from_retry_after_then_the_reset_then_a_growing_minute() {
        let first = |status, headers: &[(&str, &str)], message| {
            held_after(&mut RateLimit::default(), status, headers, message)
        };
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "900")];
        let with_retry_after = [spent[0], spent[1], ("retry-after", "7")];

        assert_eq!(first(429, &with_retry_after, ""), Some(7));
        assert_eq!(first(403, &spent, ""), Some(900));
        assert_eq!(first(200, &spent, ""), Some(900));
        assert_eq!(first(403, &[], "Resource not accessible"), None);
        assert_eq!(first(403, &[], "An abuse detection mechanism"), Some(60));
        assert_eq!(first(422, &[], "was submitted too quickly"), Some(60));
        assert_eq!(first(422, &[], "Validation Failed"), None);

        let mut limit = RateLimit::default();
        let secondary = "You have exceeded a secondary rate limit";
        for wait in [60, 120, 240] {
            limit.held_until = None;
            for _at_the_same_time in 0..3 {
                assert_eq!(held_after(&mut limit, 403, &[], secondary), Some(wait));
            }
        }
    }
}
