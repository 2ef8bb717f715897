//! The short-lived tokens that a forge has minted, as the audit log has them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Something that happened to a token. `token` is the start of its digest, and never the token.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum TokenEvent {
    /// The forge gave Cordon a token for one repository.
    TokenMinted {
        repo: String,
        token: String,
        permissions: Vec<String>,
        expires_at: Timestamp,
    },
    /// Cordon gave the token back.
    TokenRevoked { repo: String, token: String },
}

/// Returns a description of each token that is neither revoked nor expired.
pub fn live(events: &[TokenEvent], now: Timestamp) -> Vec<String> {
    let mut descriptions = Vec::new();
    for event in events {
        let TokenEvent::TokenMinted {
            repo,
            token,
            permissions,
            expires_at,
        } = event
        else {
            continue;
        };

        if *expires_at > now && !is_revoked(token, events) {
            let permissions = permissions.join(", ");
            descriptions.push(format!(
                "a token for {repo} ({permissions}), until {expires_at:.0}"
            ));
        }
    }
    descriptions
}

fn is_revoked(name: &str, events: &[TokenEvent]) -> bool {
    events
        .iter()
        .any(|event| matches!(event, TokenEvent::TokenRevoked { token, .. } if token == name))
}
