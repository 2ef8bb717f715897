//! A writing request on a credential route, which waits for a person.

use serde::{Deserialize, Serialize};

use crate::domain::ids::Digest;

/// What is on record. The body itself stays in memory, for as long as the request waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldWrite {
    /// Random, so that an answer can never fall to a later request.
    pub id: String,
    pub method: String,
    pub url: String,
    /// The worker's own that would be passed on, each as `name: value`.
    pub headers: Vec<String>,
    pub body: Digest,
}
