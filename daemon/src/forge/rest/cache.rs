//! Keeps replies with their ETags, so that a read costs no rate limit when nothing has changed.

use std::{collections::HashMap, time::Duration};

use http::{HeaderMap, HeaderValue, header};
use tokio::time::Instant;
use url::Url;

use super::reply::Reply;

const MAX_BYTES: usize = 32 << 20;
/// A rough size for an entry's address and headers.
const ENTRY_OVERHEAD: usize = 1024;
/// A full cache drops the replies that nobody has asked for in this time.
const UNUSED: Duration = Duration::from_mins(20);

/// The latest reply from each address.
///
/// Polls ask for the same addresses in turn. So a full cache keeps the replies that are in use and
/// takes no new one, where dropping the oldest would drop each just before it is needed.
#[derive(Default)]
pub struct Cache {
    /// Each reply is here with the time of its last use.
    replies: HashMap<Url, (Reply, Instant)>,
    bytes: usize,
}

impl Cache {
    /// Returns the reply that was last kept for an address.
    pub fn get(&mut self, url: &Url) -> Option<Reply> {
        let (reply, used_at) = self.replies.get_mut(url)?;
        *used_at = Instant::now();
        Some(reply.clone())
    }

    /// Keeps a reply's body, ETag and links, in place of the address's earlier reply.
    pub fn keep(&mut self, url: Url, reply: &Reply) {
        self.forget(&url);
        if !self.has_room_for(reply) {
            self.forget_unused();
        }
        if !self.has_room_for(reply) {
            return;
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
        self.replies.insert(url, (copy, Instant::now()));
    }

    /// Drops an address's reply, so that the next read of it is unconditional.
    pub fn forget(&mut self, url: &Url) {
        if let Some((reply, _)) = self.replies.remove(url) {
            self.bytes -= size_of_entry(&reply);
        }
    }

    fn has_room_for(&self, reply: &Reply) -> bool {
        self.bytes + size_of_entry(reply) <= MAX_BYTES
    }

    fn forget_unused(&mut self) {
        let unused = self.replies.extract_if(|_, (_, at)| at.elapsed() > UNUSED);
        for (_, (reply, _)) in unused {
            self.bytes -= size_of_entry(&reply);
        }
    }
}

fn size_of_entry(reply: &Reply) -> usize {
    reply.body.len() + ENTRY_OVERHEAD
}

#[cfg(test)]
mod tests {
    use http::{Response, StatusCode};
    use serde_json::{Value, json};

    use super::*;
    use crate::forge::rest::{
        account::Account, conventions::TEST_FORGE, pace::Budgets, test_server::serve,
    };

    #[tokio::test]
    async fn a_reply_is_kept_cut_down_and_with_only_its_etag_and_links() {
        let open_account = |url: &Url| Account::new(url, &TEST_FORGE, &Budgets::NONE);
        let client = serve(open_account, |request| {
            if request.headers().contains_key(header::IF_NONE_MATCH) {
                let unchanged = Response::builder().status(StatusCode::NOT_MODIFIED);
                return unchanged.body(String::new()).unwrap();
            }
            Response::builder()
                .header(header::ETAG, "\"one\"")
                .header(header::LINK, "<?page=2>; rel=\"next\"")
                .header(header::SERVER, "forge")
                .body(json!({ "wanted": 1, "unwanted": "a".repeat(1000) }).to_string())
                .unwrap()
        })
        .await;
        let url = client.account.url("large");
        let cut: fn(&mut Value) = |json| *json = json!({ "wanted": json["wanted"] });

        let fresh = client.get_cut_down(url.clone(), cut).await.unwrap();
        assert_eq!(fresh.body, r#"{"wanted":1}"#);
        assert_eq!(client.account.cache().bytes, size_of_entry(&fresh));

        let kept = client.get_cut_down(url, cut).await.unwrap();
        assert_eq!(kept.body, fresh.body);
        assert_eq!(kept.headers.len(), 2);
        assert_eq!(kept.header("etag"), fresh.header("etag"));
        assert_eq!(kept.header("link"), fresh.header("link"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_cache_keeps_what_is_in_use_and_makes_room_once_it_is_not() {
        let reply = Reply {
            forge: &TEST_FORGE,
            asked: String::new(),
            status: StatusCode::OK,
            headers: HeaderMap::new(),
            body: vec![b' '; MAX_BYTES / 2].into(),
        };
        let [old, new] = ["http://a.test", "http://b.test"].map(|it| Url::parse(it).unwrap());
        let mut cache = Cache::default();

        cache.keep(old.clone(), &reply);
        cache.keep(new.clone(), &reply);
        assert!(cache.get(&old).is_some() && cache.get(&new).is_none());

        tokio::time::advance(UNUSED * 2).await;
        cache.keep(new.clone(), &reply);
        assert!(cache.get(&old).is_none() && cache.get(&new).is_some());
    }
}
