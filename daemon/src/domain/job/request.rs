//! What a job was asked to do.

use serde::{Deserialize, Serialize};

use crate::domain::text::untrusted::Untrusted;

/// The request as it stood when the job was made. Its title is in the job's origin.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub body: Untrusted,
    pub comments: Vec<RequestComment>,
    /// Older comments that did not fit.
    pub comments_omitted: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestComment {
    pub author: String,
    pub body: Untrusted,
}
