//! What a job was asked to do.

use serde::{Deserialize, Serialize};

use super::{posted::printable, secrets::Scanner};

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

/// Text from an issue or a worker. It has no `Display`, so it cannot slip into a prompt or a post.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Untrusted(String);

impl Untrusted {
    /// Posting drops invisible characters, so a secret that they break up counts too.
    pub fn mask(&mut self, scanner: &Scanner) -> Option<&'static str> {
        let mut posted = printable(&self.0);
        let what = scanner.mask(&mut posted)?;
        self.0 = posted;
        Some(what)
    }

    /// The text as it came, for code that fences or escapes it.
    pub fn raw(&self) -> &str {
        &self.0
    }
}

impl From<String> for Untrusted {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Untrusted {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

/// Shortens `text` to about `bytes`, at a character boundary, and marks the cut.
pub fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    format!(
        "{}…",
        &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))]
    )
}
