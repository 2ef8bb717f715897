//! Sorts a provider's errors by what they mean. Providers do not agree on their statuses.

use std::{fmt, time::Duration};

use http::{HeaderMap, StatusCode};
use serde_json::Value;

/// What providers write when an account has no credit, or has used up a quota or a spend limit.
const NO_CREDIT: [&str; 10] = [
    "credit balance",
    "usage limits",
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "billing_hard_limit",
    "billing_disabled",
    "budget_exceeded",
    "servicequotaexceeded",
    "too many tokens per day",
    "perday",
];
/// What providers write about a bad key, if their status does not say it.
const BAD_KEY: [&str; 5] = [
    "api_key_invalid",
    "valid api key",
    "api key not valid",
    "api key expired",
    "anthropic-workspace-id",
];

/// A reply that has no good status.
#[derive(Clone)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub status: StatusCode,
    /// The provider's own message, or else the whole body.
    pub words: String,
    /// How long the provider asks its client to wait.
    pub retry_after: Option<Duration>,
}

/// What a refusal means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefusalKind {
    /// The request was at fault, and another may succeed.
    BadRequest,
    /// The server does not accept the credential.
    BadCredential,
    /// The account has no credit, or has used up a quota.
    NoCredit,
    /// The server is busy, and has done no work. The same request may succeed in a moment.
    Overload,
    Other,
}

impl Refusal {
    /// Sorts a reply. A worker can make a provider repeat any words, so the result is only a lead.
    pub fn of(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        // Bedrock names the error only in a header.
        let all = format!("{} {body}", header("x-amzn-errortype").unwrap_or_default());
        let all = all.to_lowercase();

        let kind = match status.as_u16() {
            402 => RefusalKind::NoCredit,
            400 | 403 | 429 if speaks_of_credit(&all) => RefusalKind::NoCredit,
            400 if BAD_KEY.iter().any(|phrase| all.contains(phrase)) => RefusalKind::BadCredential,
            401 | 403 => RefusalKind::BadCredential,
            400 | 413 | 422 => RefusalKind::BadRequest,
            429 | 503 | 529 => RefusalKind::Overload,
            _ => RefusalKind::Other,
        };

        let time = |name: &str, per_second: f64| {
            let count: f64 = header(name)?.parse().ok()?;
            Duration::try_from_secs_f64(count / per_second).ok()
        };
        Self {
            kind,
            status,
            words: message_in(&body).unwrap_or(body.into_owned()),
            retry_after: time("retry-after-ms", 1000.0).or(time("retry-after", 1.0)),
        }
    }

    /// Returns true if every other call would be refused too, until an operator acts.
    pub fn concerns_the_account(&self) -> bool {
        matches!(
            self.kind,
            RefusalKind::BadCredential | RefusalKind::NoCredit
        )
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.status.as_u16();
        match self.status.canonical_reason() {
            Some(reason) => write!(f, "it answered {code} {reason}: {}", self.words),
            None => write!(f, "it answered {code}: {}", self.words),
        }
    }
}

/// Returns true if an error, which may have come inside a reply, seems to say that credit is out.
pub fn speaks_of_credit(error: &str) -> bool {
    let error = error.to_lowercase();
    NO_CREDIT.iter().any(|phrase| error.contains(phrase))
}

/// Gemini puts its error into a list, and AWS has a bare `message` or `Message`.
fn message_in(body: &str) -> Option<String> {
    let reply: Value = serde_json::from_str(body).ok()?;
    let places = ["/error/message", "/0/error/message", "/message", "/Message"];
    let mut messages = places.iter().filter_map(|place| reply.pointer(place));
    messages.find_map(Value::as_str).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::{RefusalKind::*, *};

    #[test]
    fn an_error_is_sorted_by_its_words_as_well_as_its_status() {
        let error = |code: &str| format!(r#"{{"error":{{"code":"{code}","message":"Why"}}}}"#);
        let in_a_list = |code: &str| format!("[{}]", error(code));

        for (status, body, kind) in [
            (400, error("Your credit balance is too low"), NoCredit),
            (
                400,
                error("You have reached your API usage limits"),
                NoCredit,
            ),
            (429, error("enforced_spend_limit_reached"), NoCredit),
            (429, error("insufficient_quota"), NoCredit),
            (429, in_a_list("GenerateRequestsPerDayPerProject"), NoCredit),
            (403, error("BILLING_DISABLED"), NoCredit),
            (402, error(""), NoCredit),
            (400, in_a_list("API_KEY_INVALID"), BadCredential),
            (403, r#"{"Message":"Why"}"#.into(), BadCredential),
            (400, in_a_list("Please pass a valid API key"), BadCredential),
            (401, error(""), BadCredential),
            (400, error("prompt is too long"), BadRequest),
            (429, in_a_list("GenerateRequestsPerMinute"), Overload),
            (529, error("overloaded_error"), Overload),
            (500, "Why".into(), Other),
        ] {
            let status = StatusCode::from_u16(status).unwrap();
            let refusal = Refusal::of(status, &HeaderMap::new(), body.as_bytes());
            assert_eq!((refusal.kind, &*refusal.words), (kind, "Why"), "{body}");
        }
    }

    #[test]
    fn the_headers_name_bedrocks_error_and_azures_wait() {
        let mut headers = HeaderMap::new();
        for (name, value) in [
            ("x-amzn-errortype", "ServiceQuotaExceededException"),
            ("retry-after", "2"),
            ("retry-after-ms", "1500"),
        ] {
            headers.insert(name, value.parse().unwrap());
        }

        let refusal = Refusal::of(StatusCode::BAD_REQUEST, &headers, b"{}");
        assert_eq!(refusal.kind, NoCredit);
        assert_eq!(refusal.retry_after, Some(Duration::from_millis(1500)));
    }
}
