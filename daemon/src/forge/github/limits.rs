//! GitHub's rate limits, and the pace that it asks of writes.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use http::StatusCode;
use jiff::Timestamp;

use super::api::Reply;
use crate::forge::{Error, Result};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);
/// How much content GitHub's own service lets an account create.
const WRITE_BUDGETS: [(usize, Duration); 2] = [(500, HOUR), (80, MINUTE)];

#[derive(Default)]
pub struct Limits {
    pub remaining: Option<u64>,
    held_until: Option<Timestamp>,
    /// A hold that began in the future is over: the clock was set back.
    noted_at: Timestamp,
    /// Refusals in a row that named no time.
    strikes: u32,
}

impl Limits {
    /// Carrying on while limited risks a ban, so no request is sent.
    pub fn check(&self, now: Timestamp) -> Result<()> {
        match self
            .held_until
            .filter(|until| *until > now && self.noted_at <= now)
        {
            Some(until) => Err(Error::Unavailable {
                cause: format!("GitHub's rate limit holds until {until:.0}"),
                until: Some(until),
            }),
            None => Ok(()),
        }
    }

    /// Fails if the reply is a refusal for rate.
    pub fn note(&mut self, reply: &Reply, now: Timestamp) -> Result<()> {
        let number = |name| reply.header(name)?.trim().parse::<u64>().ok();
        self.held_until.take_if(|_| self.noted_at > now + MINUTE);
        self.noted_at = now;
        let remaining = number("x-ratelimit-remaining");
        if reply
            .header("x-ratelimit-resource")
            .is_none_or(|resource| resource == "core")
        {
            self.remaining = remaining.or(self.remaining);
        }
        let reset = number("x-ratelimit-reset").filter(|_| remaining == Some(0));
        let reset = reset.map(|second| second.saturating_sub(now.as_second().unsigned_abs()));
        let named = number("retry-after").or(reset).map(Duration::from_secs);
        let refused = reply.status == StatusCode::TOO_MANY_REQUESTS
            || reply.status == StatusCode::FORBIDDEN
                && (named.is_some() || reply.complaint().to_lowercase().contains("rate limit"));
        let wait = if refused {
            named.or(Some(MINUTE * 2u32.pow(self.strikes.min(6))))
        } else {
            reset.map(Duration::from_secs)
        };
        self.strikes = if refused { self.strikes + 1 } else { 0 };
        self.held_until = self
            .held_until
            .max(wait.map(|wait| now + wait.clamp(Duration::from_secs(1), HOUR)));
        if refused { self.check(now) } else { Ok(()) }
    }
}

pub struct Pace {
    /// Enterprise Server has no budget unless its operator sets one.
    budgeted: bool,
    /// Newest first.
    writes: VecDeque<Instant>,
}

impl Pace {
    pub fn for_host(host: &str) -> Self {
        Self {
            budgeted: host == "api.github.com" || host.ends_with(".ghe.com"),
            writes: VecDeque::new(),
        }
    }

    /// How long to sleep before the next write. A spent budget is an error, so that the wait shows.
    pub fn delay(&self, interval: Duration) -> Result<Duration> {
        let left = |count: usize, window: Duration| {
            self.writes.get(count - 1).map_or(Duration::ZERO, |write| {
                window.saturating_sub(write.elapsed())
            })
        };
        for (count, window) in WRITE_BUDGETS {
            if self.budgeted && !left(count, window).is_zero() {
                let cause = format!(
                    "GitHub allows {count} writes in {} seconds",
                    window.as_secs()
                );
                return Err(Error::Unavailable {
                    cause,
                    until: Some(Timestamp::now() + left(count, window)),
                });
            }
        }
        Ok(left(1, interval))
    }

    pub fn note_write(&mut self) {
        self.writes.push_front(Instant::now());
        self.writes.truncate(WRITE_BUDGETS[0].0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(
        limits: &mut Limits,
        status: u16,
        headers: &[(&'static str, &str)],
        message: &str,
    ) -> Option<i64> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let body = format!(r#"{{"message":"{message}"}}"#).into();
        let reply = Reply {
            from: crate::config::Dialect::GitHub,
            status: status.try_into().unwrap(),
            headers,
            body,
        };
        let refused = limits.note(&reply, Timestamp::UNIX_EPOCH).is_err();
        assert_eq!(refused, status != 200 && limits.held_until.is_some());
        limits.held_until.map(Timestamp::as_second)
    }

    #[test]
    fn the_wait_comes_from_retry_after_then_the_reset_then_a_growing_minute() {
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "900")];
        assert_eq!(
            hold(
                &mut Limits::default(),
                429,
                &[spent[0], spent[1], ("retry-after", "7")],
                ""
            ),
            Some(7)
        );
        assert_eq!(hold(&mut Limits::default(), 403, &spent, ""), Some(900));
        assert_eq!(hold(&mut Limits::default(), 200, &spent, ""), Some(900));
        assert_eq!(
            hold(&mut Limits::default(), 403, &[], "Resource not accessible"),
            None
        );
        let mut limits = Limits::default();
        let waits = [(); 3].map(|()| {
            hold(
                &mut limits,
                403,
                &[],
                "You have exceeded a secondary rate limit",
            )
        });
        assert_eq!(waits, [Some(60), Some(120), Some(240)]);
    }

    #[test]
    fn only_githubs_own_service_has_a_write_budget() {
        let after = |host, writes| {
            let mut pace = Pace::for_host(host);
            (0..writes).for_each(|_| pace.note_write());
            pace.delay(Duration::ZERO)
                .map_err(|error| error.to_string())
        };
        assert!(after("api.github.com", 79).is_ok() && after("forge.test", 600).is_ok());
        assert!(
            after("api.github.com", 80)
                .unwrap_err()
                .contains("80 writes")
        );
        assert!(
            after("api.github.com", 500)
                .unwrap_err()
                .contains("500 writes")
        );
    }
}
