//! Reads lists that span several pages.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{client::Client, conventions::Paging, reply::Reply};
use crate::forge::error::{Error, Result};

const MAX_PAGES: usize = 200;
/// A page with fewer items than this is the last, whatever size the server gives its pages.
const SMALLEST_FULL_PAGE: usize = 10;

/// Reads a whole list. Every page is asked for, since each page has an ETag of its own.
pub async fn list<T: DeserializeOwned>(client: &Client, url: Url) -> Result<Vec<T>> {
    match client.account.conventions.paging {
        Paging::Linked { per_page } => follow_links(client, url, per_page).await,
        Paging::Numbered { limit } => count_pages(client, url, limit).await,
    }
}

async fn follow_links<T: DeserializeOwned>(
    client: &Client,
    mut url: Url,
    per_page: usize,
) -> Result<Vec<T>> {
    url.query_pairs_mut()
        .append_pair("per_page", &per_page.to_string());

    let mut items = Vec::new();
    for _ in 0..MAX_PAGES {
        let reply = client.get(url.clone()).await?;
        let page: Vec<T> = reply.json()?;
        let is_full = page.len() >= per_page;
        items.extend(page);

        let Some(next) = next_page(&reply, &url) else {
            // A full last page can stay unchanged while another page appears behind it.
            if is_full {
                client.account.cache().forget(&url);
            }
            return Ok(items);
        };
        url = next;
    }
    Err(too_many_pages(client))
}

async fn count_pages<T: DeserializeOwned>(
    client: &Client,
    mut url: Url,
    limit: usize,
) -> Result<Vec<T>> {
    url.query_pairs_mut()
        .append_pair("limit", &limit.to_string());

    let mut items = Vec::new();
    let mut seen_ids = HashSet::new();
    for number in 1..=MAX_PAGES {
        // The first request names no page, because a list that has no links then comes whole.
        let mut page_url = url.clone();
        if number > 1 {
            page_url
                .query_pairs_mut()
                .append_pair("page", &number.to_string());
        }
        let reply = client.get(page_url.clone()).await?;
        let page: Option<Vec<Value>> = reply.json()?;

        // A list that ignores the page gives the same items again.
        let mut new_items = 0;
        for item in page.unwrap_or_default() {
            let is_new = seen_ids.insert(item["id"].as_i64());
            if is_new {
                items.push(item);
                new_items += 1;
            }
        }

        let is_last = match reply.header("link") {
            Some(_) => next_page(&reply, &page_url).is_none(),
            None => new_items < SMALLEST_FULL_PAGE,
        };
        if is_last {
            let forge = client.account.conventions.name;
            return serde_json::from_value(items.into()).map_err(|error| {
                Error::unavailable(format!("cannot read {forge}'s reply: {error}"))
            });
        }
    }
    Err(too_many_pages(client))
}

/// Returns the address that the `Link` header gives for the next page.
fn next_page(reply: &Reply, asked: &Url) -> Option<Url> {
    for link in reply.header("link")?.split('<') {
        if let Some((address, parameters)) = link.split_once('>')
            && parameters.contains(r#"rel="next""#)
        {
            return asked.join(address).ok();
        }
    }
    None
}

fn too_many_pages(client: &Client) -> Error {
    let forge = client.account.conventions.name;
    Error::unavailable(format!("a list at {forge} has more than {MAX_PAGES} pages"))
}
