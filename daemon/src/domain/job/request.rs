//! What a job was asked to do.

use serde::{Deserialize, Serialize};

use crate::domain::{
    facts::Thread,
    text::{secrets::scanner::Scanner, untrusted::Untrusted},
};

/// The limit for all the comments of one request together.
pub const MAX_COMMENT_BYTES: usize = 256 << 10;

/// The request as it stood when it was last read from the forge. Its title is in the job's origin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub body: Untrusted,
    pub comments: Vec<RequestComment>,
    /// How many comments did not fit.
    pub comments_omitted: usize,
    /// The review threads that the worker may reply in. It knows each by its place here, from 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Thread>,
}

/// A comment that the worker is shown as part of the request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestComment {
    pub author: String,
    pub body: Untrusted,
    /// The number of the comment's thread, if the comment is on a line of the code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<usize>,
}

impl Request {
    /// Masks the secrets in the comments. People paste keys and the output of commands there.
    pub fn with_masked_comments(mut self, scanner: &Scanner) -> Self {
        for comment in &mut self.comments {
            comment.body.mask(scanner);
        }
        self
    }
}

impl RequestComment {
    /// Returns a comment that is in no thread.
    pub fn new(author: &str, body: Untrusted) -> Self {
        Self {
            author: author.into(),
            body,
            thread: None,
        }
    }
}
