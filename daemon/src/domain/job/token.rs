//! The short-lived tokens that a forge has minted, as the audit log has them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// `token` is the start of the token's digest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum TokenEvent {
    TokenMinted {
        repo: String,
        token: String,
        permissions: Vec<String>,
        expires_at: Timestamp,
    },
    TokenRevoked {
        repo: String,
        token: String,
    },
}

/// Says of each token that is neither revoked nor expired what it is.
pub fn live(events: &[TokenEvent], now: Timestamp) -> Vec<String> {
    let is_revoked = |name: &String| {
        events
            .iter()
            .any(|event| matches!(event, TokenEvent::TokenRevoked { token, .. } if token == name))
    };
    let describe = |event: &TokenEvent| match event {
        TokenEvent::TokenMinted {
            repo,
            token,
            permissions,
            expires_at,
        } if *expires_at > now && !is_revoked(token) => Some(format!(
            "a token for {repo} ({}), until {expires_at:.0}",
            permissions.join(", ")
        )),
        _ => None,
    };
    events.iter().filter_map(describe).collect()
}
