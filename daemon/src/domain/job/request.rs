//! What a job was asked to do.

use serde::{Deserialize, Serialize};

use crate::domain::text::untrusted::Untrusted;

/// The limit for all the comments of one request together.
pub const MAX_COMMENT_BYTES: usize = 256 << 10;

/// The request as it stood when the job was made. Its title is in the job's origin.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub body: Untrusted,
    pub comments: Vec<RequestComment>,
    /// How many comments did not fit.
    pub comments_omitted: usize,
}

/// A comment that the worker is shown as part of the request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestComment {
    pub author: String,
    pub body: Untrusted,
}
