//! Reads lists that span several pages.

use std::collections::HashSet;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

use super::{client::Client, conventions::Paging, reply::Reply};
use crate::forge::error::{Error, Result};

const MAX_PAGES: usize = 200;
/// A page with fewer items than this is the last, whatever size the server gives its pages.
const SMALLEST_FULL_PAGE: usize = 10;
/// In a list with gaps, this many pages in a row with nothing new are taken for its end.
const EMPTY_PAGES_AT_THE_END: usize = 2;

/// How a list is laid out on its pages.
#[derive(Clone, Copy)]
pub enum Layout {
    /// Each page is an array.
    Plain,
    /// Each page is an object, and this field holds the array.
    Within(&'static str),
    /// Each page is an array, from which the server drops what the account may not see. So a short
    /// page need not be the last.
    WithGaps,
}

/// A whole list, or else the reply with which the forge refused it.
pub type Listing<T> = std::result::Result<Vec<T>, Reply>;

/// Reads a whole list whose pages are plain arrays. A refusal is an error.
pub async fn list<T: DeserializeOwned>(client: &Client, url: Url) -> Result<Vec<T>> {
    required(try_list(client, url, Layout::Plain).await?)
}

/// Reads a whole list. Every page is asked for, since each page has an ETag of its own.
pub async fn try_list<T: DeserializeOwned>(
    client: &Client,
    url: Url,
    layout: Layout,
) -> Result<Listing<T>> {
    match client.account.conventions.paging {
        Paging::Linked { per_page } => follow_links(client, url, layout, per_page).await,
        Paging::Numbered { limit } => count_pages(client, url, layout, limit).await,
    }
}

/// Returns the items of a list that Cordon cannot do without.
pub fn required<T>(listing: Listing<T>) -> Result<Vec<T>> {
    listing.map_err(|refusal| Error::Unusable(refusal.complaint()))
}

async fn follow_links<T: DeserializeOwned>(
    client: &Client,
    mut url: Url,
    layout: Layout,
    per_page: usize,
) -> Result<Listing<T>> {
    url.query_pairs_mut()
        .append_pair("per_page", &per_page.to_string());

    let mut items = Vec::new();
    for _ in 0..MAX_PAGES {
        let reply = client.get(url.clone()).await?;
        if !reply.status.is_success() {
            return Ok(Err(reply));
        }
        let Some(page) = read_page::<T>(&reply, layout)? else {
            return Err(reply.unexpected("it has null in place of a list"));
        };
        let is_full = page.len() >= per_page;
        items.extend(page);

        // A full last page can stay unchanged while another page appears behind it. Asking for
        // that page costs no rate limit, and reading this one afresh would.
        let linked = next_page(&reply, &url);
        url = match linked.or_else(|| page_after(&url).filter(|_| is_full)) {
            Some(next) => next,
            None => {
                if is_full {
                    client.account.cache().forget(&url);
                }
                return Ok(Ok(items));
            }
        };
    }
    Err(too_many_pages(client))
}

async fn count_pages<T: DeserializeOwned>(
    client: &Client,
    mut url: Url,
    layout: Layout,
    limit: usize,
) -> Result<Listing<T>> {
    url.query_pairs_mut()
        .append_pair("limit", &limit.to_string());

    let mut items = Vec::new();
    let mut seen_ids = HashSet::new();
    let mut empty_pages = 0;
    for number in 1..=MAX_PAGES {
        // The first request names no page, because a list that has no links may then come whole.
        let mut page_url = url.clone();
        if number > 1 {
            page_url
                .query_pairs_mut()
                .append_pair("page", &number.to_string());
        }
        let reply = client.get(page_url.clone()).await?;
        if !reply.status.is_success() {
            return Ok(Err(reply));
        }

        // A list that ignores the page gives the same items again.
        let mut page = read_page::<Value>(&reply, layout)?.unwrap_or_default();
        page.retain(|item| seen_ids.insert(identity_of(item)));
        empty_pages = if page.is_empty() { empty_pages + 1 } else { 0 };

        let is_last = match (reply.header("link"), layout) {
            (Some(_), _) => next_page(&reply, &page_url).is_none(),
            (None, Layout::WithGaps) => empty_pages >= EMPTY_PAGES_AT_THE_END,
            (None, Layout::Plain | Layout::Within(_)) => page.len() < SMALLEST_FULL_PAGE,
        };
        for item in page {
            items.push(serde_json::from_value(item).map_err(|error| reply.unexpected(error))?);
        }
        if is_last {
            return Ok(Ok(items));
        }
    }
    Err(too_many_pages(client))
}

/// Returns what tells an item from the others. A changed file has a name, and no id.
fn identity_of(item: &Value) -> (Option<i64>, Option<String>) {
    (
        item["id"].as_i64(),
        item["filename"].as_str().map(Into::into),
    )
}

/// Returns the items on one page, or `None` if null stands in their place.
fn read_page<T: DeserializeOwned>(reply: &Reply, layout: Layout) -> Result<Option<Vec<T>>> {
    let Layout::Within(field) = layout else {
        return reply.json();
    };

    let page: Value = reply.json()?;
    let Some(items) = page.get(field) else {
        return Err(reply.unexpected(format!("missing field `{field}`")));
    };
    Option::deserialize(items).map_err(|error| reply.unexpected(error))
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

/// Returns the address of the page after `url`, unless that list is paged with a cursor.
fn page_after(url: &Url) -> Option<Url> {
    let mut number = 1;
    let mut next = url.clone();
    next.set_query(None);

    for (name, value) in url.query_pairs() {
        match &*name {
            "after" | "before" | "cursor" => return None,
            "page" => number = value.parse::<usize>().ok()?,
            _ => {
                next.query_pairs_mut().append_pair(&name, &value);
            }
        }
    }
    next.query_pairs_mut()
        .append_pair("page", &(number + 1).to_string());
    Some(next)
}

fn too_many_pages(client: &Client) -> Error {
    let forge = client.account.conventions.name;
    Error::unavailable(format!(
        "a list at {forge} does not end within {MAX_PAGES} pages"
    ))
}
