//! Downloads from a repository's own Git LFS store. A `.lfsconfig` is the repository's word, and is never read.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{
        Write, {self},
    },
    path::Path,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::time::timeout;
use url::Url;

use super::{Error, Result};
use crate::{
    config::is_protected_url,
    domain::ids::Digest,
    git::{Pointer, Remote},
    os::{
        files::blocking,
        outbound::{
            Client, {self},
        },
    },
};

const BATCH: usize = 100;
const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
const SILENCE: Duration = Duration::from_secs(60);
const MAX_REPLY: usize = 8 << 20;
const MAX_REDIRECTS: usize = 3;

#[derive(Deserialize)]
struct Batch {
    objects: Vec<Object>,
}

#[derive(Deserialize)]
struct Object {
    oid: Digest,
    actions: Option<Actions>,
}

#[derive(Deserialize)]
struct Actions {
    download: Option<Download>,
}

#[derive(Deserialize)]
struct Download {
    href: String,
    header: Option<BTreeMap<String, String>>,
}

/// Adds what `cache` lacks. An object that the store does not give, or gives wrongly, stays absent.
pub async fn download(remote: &Remote, pointers: &[Pointer], cache: &Path) -> Result<()> {
    fs::create_dir_all(cache).map_err(failed)?;
    let lacking = pointers
        .iter()
        .filter(|pointer| !cache.join(pointer.oid.as_str()).exists());
    let sizes: HashMap<_, _> = lacking
        .map(|pointer| (&pointer.oid, pointer.size))
        .collect();
    let (url, token) = match remote {
        Remote::Http { url, token } => (url, token),
        Remote::Local(path) => {
            for oid in sizes.into_keys() {
                let (name, copy) = (oid.as_str(), NamedTempFile::new_in(cache).map_err(failed)?);
                let inner = format!("lfs/objects/{}/{}/{name}", &name[..2], &name[2..4]);
                if let Some(found) = [path.join(".git").join(&inner), path.join(inner)]
                    .into_iter()
                    .find(|path| path.is_file())
                {
                    tokio::fs::copy(found, copy.path()).await.map_err(failed)?;
                    keep(copy, oid, cache).await?;
                }
            }
            return Ok(());
        }
    };
    let (client, credential) = (
        outbound::client(),
        format!("Basic {}", Remote::basic(token)),
    );
    let objects: Vec<_> = sizes
        .iter()
        .map(|(oid, size)| json!({ "oid": oid, "size": size }))
        .collect();
    for objects in objects.chunks(BATCH) {
        let body = json!({ "operation": "download", "transfers": ["basic"], "objects": objects });
        let request = Request::post(format!(
            "{}.git/info/lfs/objects/batch",
            url.as_str().trim_end_matches(".git")
        ))
        .header(header::AUTHORIZATION, &credential)
        .header(header::ACCEPT, MEDIA_TYPE)
        .header(header::CONTENT_TYPE, MEDIA_TYPE);
        let reply = send(&client, request, body.to_string()).await?;
        if !reply.status().is_success() {
            return Ok(());
        }
        let body = timeout(
            SILENCE,
            Limited::new(reply.into_body(), MAX_REPLY).collect(),
        )
        .await
        .map_err(failed)?
        .map_err(failed)?;
        let batch: Batch = serde_json::from_slice(&body.to_bytes())
            .map_err(|_| failed("its reply cannot be read"))?;
        for Object { oid, actions } in batch.objects {
            if let (Some(size), Some(from)) = (
                sizes.get(&oid),
                actions.and_then(|actions| actions.download),
            ) && let Some(body) = open(&client, from, (url, &credential)).await?
            {
                keep(receive(body, *size, cache).await?, &oid, cache).await?;
            }
        }
    }
    Ok(())
}

/// Objects are often on another host. That gets the headers that the forge named for it, and never our token.
async fn open(
    client: &Client<Full<Bytes>>,
    from: Download,
    (forge, credential): (&Url, &str),
) -> Result<Option<Incoming>> {
    let Ok(first) = forge.join(&from.href) else {
        return Ok(None);
    };
    let mut url = first.clone();
    for _ in 0..=MAX_REDIRECTS {
        if !is_protected_url(&url) || url.scheme() != "https" && forge.scheme() == "https" {
            break;
        }
        let named = from
            .header
            .iter()
            .flatten()
            .filter(|_| url.origin() == first.origin());
        let mut request = named.fold(Request::get(url.as_str()), |request, (name, value)| {
            request.header(name, value)
        });
        if url.origin() == forge.origin()
            && request
                .headers_ref()
                .is_some_and(|headers| !headers.contains_key(header::AUTHORIZATION))
        {
            request = request.header(header::AUTHORIZATION, credential);
        }
        let reply = send(client, request, String::new()).await?;
        match reply
            .headers()
            .get(header::LOCATION)
            .and_then(|location| url.join(location.to_str().ok()?).ok())
        {
            Some(next) if reply.status().is_redirection() => url = next,
            _ => return Ok(reply.status().is_success().then(|| reply.into_body())),
        }
    }
    Ok(None)
}

async fn send(
    client: &Client<Full<Bytes>>,
    request: http::request::Builder,
    body: String,
) -> Result<Response<Incoming>> {
    let request = request
        .header(header::USER_AGENT, outbound::USER_AGENT)
        .body(body.into())
        .map_err(failed)?;
    let reply = timeout(SILENCE, client.request(request))
        .await
        .map_err(failed)?
        .map_err(failed)?;
    match reply.status() {
        StatusCode::NOT_IMPLEMENTED => Ok(reply),
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            Err(failed(status))
        }
        _ => Ok(reply),
    }
}

/// Takes no more than the pointer promised.
async fn receive(mut body: Incoming, mut size: u64, cache: &Path) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(cache).map_err(failed)?;
    while let Some(frame) = timeout(SILENCE, body.frame()).await.map_err(failed)? {
        let data = frame.map_err(failed)?.into_data().unwrap_or_default();
        let Some(left) = size.checked_sub(data.len() as u64) else {
            break;
        };
        size = left;
        file.write_all(&data).map_err(failed)?;
    }
    Ok(file)
}

async fn keep(file: NamedTempFile, oid: &Digest, cache: &Path) -> Result<()> {
    let (oid, home) = (oid.clone(), cache.join(oid.as_str()));
    let check = move || {
        if Digest::of_reader(file.reopen()?)? == oid {
            file.as_file().sync_all()?;
            file.persist(home)?;
        }
        io::Result::Ok(())
    };
    blocking(check).await.map_err(failed)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("cannot download from Git LFS: {cause}"))
}
