//! What kept a step from a destination, as the operator is told when the step fails.

use crate::domain::policy::egress::Destination;

/// A reason that the egress proxy did not connect a step to a destination.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// No rule names the destination.
    NotAllowed(Destination),
    /// The destination has an address that is not public, and no rule calls it internal.
    NotPublic(Destination),
    /// The host's own proxy turned the connection down. The text names that proxy.
    HostProxy(String),
}

impl Obstacle {
    /// Returns a sentence that says what happened. `key` is the config's key for the step's rules.
    pub fn sentence(&self, key: &str) -> String {
        match self {
            Self::NotAllowed(destination) => {
                format!("`{destination}` is not in `{key}`, and was denied")
            }
            Self::NotPublic(destination) => format!(
                "`{destination}` was denied, since its address is not public. It needs \
                 `internal:{destination}` in `{key}`"
            ),
            Self::HostProxy(cause) => cause.clone(),
        }
    }
}
