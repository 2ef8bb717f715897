//! Reads that cost no rate limit when nothing changed, and lists that span pages.

use std::collections::{HashMap, HashSet};

use http::{StatusCode, header};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use url::Url;

use super::api::{Api, Call, Reply};
use crate::{
    config::Dialect,
    forge::{Error, Result},
};

const PAGE_SIZE: usize = 100;
/// A page with fewer items is the last, whatever size the server gives its pages.
const SHORT_PAGE: usize = 10;
const MAX_PAGES: usize = 200;
const CACHE_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Cache {
    replies: HashMap<Url, Reply>,
    bytes: usize,
}

impl Cache {
    fn keep(&mut self, url: Url, reply: &Reply) {
        self.forget(&url);
        if self.bytes + weight(reply) > CACHE_BYTES {
            *self = Self::default();
        }
        // A header's value would otherwise keep the connection's whole buffer alive.
        let copy = |name| Some((name, reply.headers.get(name)?.as_bytes().try_into().ok()?));
        let headers = [&header::ETAG, &header::LINK].into_iter().filter_map(copy);
        let headers = headers.map(|(name, value)| (name.clone(), value)).collect();
        self.bytes += weight(reply);
        self.replies.insert(
            url,
            Reply {
                headers,
                body: reply.body.to_vec().into(),
                ..*reply
            },
        );
    }

    fn forget(&mut self, url: &Url) {
        self.bytes -= self.replies.remove(url).as_ref().map_or(0, weight);
    }
}

fn weight(reply: &Reply) -> usize {
    reply.body.len() + 1024
}

impl Api {
    pub async fn get(&self, url: Url) -> Result<Reply> {
        let cached = self
            .cache
            .lock()
            .expect("no holder panics")
            .replies
            .get(&url)
            .cloned();
        let etag = cached
            .as_ref()
            .and_then(|cached| cached.headers.get(header::ETAG));
        let reply = self.follow(url.clone(), Call { etag, ..Call::GET }).await?;
        match cached {
            Some(cached) if reply.status == StatusCode::NOT_MODIFIED => return Ok(cached),
            // A reply that was cut would otherwise be believed for as long as its ETag holds.
            _ if reply.status == StatusCode::OK
                && reply.headers.contains_key(header::ETAG)
                && reply.json::<IgnoredAny>().is_ok() =>
            {
                self.cache
                    .lock()
                    .expect("no holder panics")
                    .keep(url, &reply);
            }
            _ => {}
        }
        Ok(reply)
    }

    /// Asks about every page, since each has an ETag of its own.
    pub async fn list<T: DeserializeOwned>(&self, mut url: Url) -> Result<Vec<T>> {
        if self.dialect == Dialect::Gitea {
            return self.list_at_gitea(url).await;
        }
        url.query_pairs_mut()
            .append_pair("per_page", &PAGE_SIZE.to_string());
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let reply = self.get(url.clone()).await?;
            let page: Vec<T> = reply.json()?;
            let full = page.len() >= PAGE_SIZE;
            items.extend(page);
            match next_page(&reply, &url) {
                Some(next) => url = next,
                None => {
                    // A full last page can stay unchanged while another page appears behind it.
                    if full {
                        self.cache.lock().expect("no holder panics").forget(&url);
                    }
                    return Ok(items);
                }
            }
        }
        Err(self.endless())
    }

    /// Some of its lists are paged with no link, some ignore the page, and an empty one may be null.
    async fn list_at_gitea<T: DeserializeOwned>(&self, url: Url) -> Result<Vec<T>> {
        let (mut items, mut ids) = (Vec::new(), HashSet::new());
        for number in 1..=MAX_PAGES {
            let mut url = url.clone();
            // Without a page, those that have no links come whole.
            url.query_pairs_mut()
                .append_pair("limit", "50")
                .extend_pairs((number > 1).then(|| ("page", number.to_string())));
            let (reply, before) = (self.get(url.clone()).await?, items.len());
            let page = reply.json::<Option<Vec<Value>>>()?.into_iter().flatten();
            items.extend(page.filter(|item| ids.insert(item["id"].as_i64())));
            let may_go_on = if reply.header("link").is_some() {
                next_page(&reply, &url).is_some()
            } else {
                items.len() - before >= SHORT_PAGE
            };
            if !may_go_on {
                return serde_json::from_value(items.into()).map_err(|error| {
                    Error::unavailable(format!("cannot read Gitea's reply: {error}"))
                });
            }
        }
        Err(self.endless())
    }

    fn endless(&self) -> Error {
        Error::unavailable(format!(
            "a list at {} has more than {MAX_PAGES} pages",
            self.dialect
        ))
    }
}

fn next_page(reply: &Reply, asked: &Url) -> Option<Url> {
    let links = reply
        .header("link")?
        .split('<')
        .filter_map(|link| link.split_once('>'));
    let (address, _) = links
        .into_iter()
        .find(|(_, parameters)| parameters.contains(r#"rel="next""#))?;
    asked.join(address).ok()
}
