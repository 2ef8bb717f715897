//! A writing request on a credential route, which waits for a person.

use serde::{Deserialize, Serialize};

use crate::domain::ids::Digest;

/// The record of a write that waits for an operator.
///
/// The body is not in the record. It stays in memory for as long as the request waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldWrite {
    /// A random name, so that an answer can never apply to a later request.
    pub id: String,
    pub method: String,
    pub url: String,
    /// The worker's own headers that would be passed on, each as `name: value`.
    pub headers: Vec<String>,
    /// The digest of the body.
    pub body: Digest,
}
