//! Keeps replies with their ETags, so that a read costs no rate limit when nothing has changed.

use std::collections::HashMap;

use http::{HeaderMap, HeaderValue, header};
use url::Url;

use super::reply::Reply;

const MAX_BYTES: usize = 32 << 20;
/// A rough size for an entry's address and headers.
const ENTRY_OVERHEAD: usize = 1024;

/// The latest reply from each address. The cache is emptied when it grows too large.
#[derive(Default)]
pub struct Cache {
    replies: HashMap<Url, Reply>,
    bytes: usize,
}

impl Cache {
    /// Returns the reply that was last kept for an address.
    pub fn get(&self, url: &Url) -> Option<Reply> {
        self.replies.get(url).cloned()
    }

    /// Keeps a reply's body, ETag and links, in place of the address's earlier reply.
    pub fn keep(&mut self, url: Url, reply: &Reply) {
        self.forget(&url);
        if self.bytes + size_of_entry(reply) > MAX_BYTES {
            *self = Self::default();
        }

        // The bytes are copied, since a clone would keep the connection's whole buffer alive.
        let mut headers = HeaderMap::new();
        for name in [header::ETAG, header::LINK] {
            if let Some(value) = reply.headers.get(&name)
                && let Ok(copy) = HeaderValue::from_bytes(value.as_bytes())
            {
                headers.insert(name, copy);
            }
        }
        let copy = Reply {
            asked: reply.asked.clone(),
            headers,
            body: reply.body.to_vec().into(),
            ..*reply
        };

        self.bytes += size_of_entry(&copy);
        self.replies.insert(url, copy);
    }

    /// Drops an address's reply, so that the next read of it is unconditional.
    pub fn forget(&mut self, url: &Url) {
        if let Some(reply) = self.replies.remove(url) {
            self.bytes -= size_of_entry(&reply);
        }
    }
}

fn size_of_entry(reply: &Reply) -> usize {
    reply.body.len() + ENTRY_OVERHEAD
}
