//! Downloads objects from a repository's own Git LFS store.
//!
//! A `.lfsconfig` could name another store. The repository controls that file, so it is never read.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    io,
    path::Path,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header, request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{fs, io::AsyncWriteExt, time::timeout};
use url::Url;

use super::error::{Error, Result};
use crate::{
    config::is_protected_url,
    domain::ids::Digest,
    git::{Pointer, Remote},
    os::{files::blocking, outbound},
};

const BATCH_SIZE: usize = 100;
const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// How long the store may send nothing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BATCH_REPLY_BYTES: usize = 8 << 20;
const MAX_REDIRECTS: usize = 3;

/// The size of each object that is wanted.
type Sizes<'a> = HashMap<&'a Digest, u64>;

/// Adds the objects that `cache` lacks.
///
/// An object stays absent if the store does not give it, or gives the wrong content.
pub async fn download(remote: &Remote, pointers: &[Pointer], cache: &Path) -> Result<()> {
    fs::create_dir_all(cache).await.map_err(failed)?;

    let mut wanted = Sizes::new();
    for pointer in pointers {
        if !cache.join(pointer.oid.as_str()).exists() {
            wanted.insert(&pointer.oid, pointer.size);
        }
    }

    match remote {
        Remote::Local(repository) => copy_from_disk(repository, &wanted, cache).await,
        Remote::Http { url, token } => {
            let server = Server {
                client: outbound::client(),
                clone_url: url,
                authorization: format!("Basic {}", Remote::basic_credential(token)),
            };
            server.download(&wanted, cache).await
        }
    }
}

/// Copies objects from a repository on this host, which may be bare.
async fn copy_from_disk(repository: &Path, wanted: &Sizes<'_>, cache: &Path) -> Result<()> {
    for oid in wanted.keys() {
        let name = oid.as_str();
        let object = format!("lfs/objects/{}/{}/{name}", &name[..2], &name[2..4]);
        let candidates = [
            repository.join(".git").join(&object),
            repository.join(&object),
        ];
        let Some(source) = candidates.into_iter().find(|path| path.is_file()) else {
            continue;
        };

        let copy = NamedTempFile::new_in(cache).map_err(failed)?;
        fs::copy(source, copy.path()).await.map_err(failed)?;
        keep_if_intact(copy, oid, cache).await?;
    }
    Ok(())
}

/// The LFS store of a repository on a forge.
struct Server<'a> {
    client: outbound::Client<Full<Bytes>>,
    clone_url: &'a Url,
    /// The header value that carries the forge's token.
    authorization: String,
}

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

/// Where an object is, and the headers that its host asks for.
#[derive(Deserialize)]
struct Download {
    href: String,
    header: Option<BTreeMap<String, String>>,
}

impl Server<'_> {
    async fn download(&self, wanted: &Sizes<'_>, cache: &Path) -> Result<()> {
        let objects: Vec<_> = wanted
            .iter()
            .map(|(oid, size)| json!({ "oid": oid, "size": size }))
            .collect();

        for objects in objects.chunks(BATCH_SIZE) {
            let Some(batch) = self.locate(objects).await? else {
                return Ok(());
            };

            for Object { oid, actions } in batch.objects {
                let download = actions.and_then(|actions| actions.download);
                if let Some(size) = wanted.get(&oid)
                    && let Some(download) = download
                    && let Some(body) = self.open(&download).await?
                {
                    let file = receive(body, *size, cache).await?;
                    keep_if_intact(file, &oid, cache).await?;
                }
            }
        }
        Ok(())
    }

    /// Asks where some objects are. Returns `None` if the store refuses to say.
    async fn locate(&self, objects: &[Value]) -> Result<Option<Batch>> {
        let repository = self.clone_url.as_str().trim_end_matches(".git");
        let request = Request::post(format!("{repository}.git/info/lfs/objects/batch"))
            .header(header::AUTHORIZATION, &self.authorization)
            .header(header::ACCEPT, MEDIA_TYPE)
            .header(header::CONTENT_TYPE, MEDIA_TYPE);
        let body = json!({ "operation": "download", "transfers": ["basic"], "objects": objects });

        let reply = self.send(request, body.to_string()).await?;
        if !reply.status().is_success() {
            return Ok(None);
        }

        let reading = Limited::new(reply.into_body(), MAX_BATCH_REPLY_BYTES).collect();
        let read = timeout(IDLE_TIMEOUT, reading).await.map_err(failed)?;
        let bytes = read.map_err(failed)?.to_bytes();
        match serde_json::from_slice(&bytes) {
            Ok(batch) => Ok(Some(batch)),
            Err(_) => Err(failed("its reply cannot be read")),
        }
    }

    /// Starts to read an object. Returns `None` if it is refused, or is at an unsafe address.
    ///
    /// Objects are often on another host. That host gets the headers that the forge named for it,
    /// and never the forge's token.
    async fn open(&self, download: &Download) -> Result<Option<Incoming>> {
        let Ok(first) = self.clone_url.join(&download.href) else {
            return Ok(None);
        };

        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let drops_tls = self.clone_url.scheme() == "https" && url.scheme() != "https";
            if drops_tls || !is_protected_url(&url) {
                return Ok(None);
            }

            let mut request = Request::get(url.as_str());
            if url.origin() == first.origin() {
                for (name, value) in download.header.iter().flatten() {
                    request = request.header(name, value);
                }
            }
            let lacks_authorization = request
                .headers_ref()
                .is_some_and(|headers| !headers.contains_key(header::AUTHORIZATION));
            if lacks_authorization && url.origin() == self.clone_url.origin() {
                request = request.header(header::AUTHORIZATION, &self.authorization);
            }

            let reply = self.send(request, String::new()).await?;
            if reply.status().is_success() {
                return Ok(Some(reply.into_body()));
            }
            match redirect_target(&reply, &url) {
                Some(next) => url = next,
                None => return Ok(None),
            }
        }
        Ok(None)
    }

    /// Sends one request. A status that should pass by itself is an error.
    async fn send(&self, request: request::Builder, body: String) -> Result<Response<Incoming>> {
        let request = request
            .header(header::USER_AGENT, outbound::USER_AGENT)
            .body(body.into())
            .map_err(failed)?;
        let sent = timeout(IDLE_TIMEOUT, self.client.request(request)).await;
        // The client's own message says only which phase failed, and its sources say why.
        let reply = sent.map_err(failed)?;
        let reply = reply.map_err(|error| failed(format!("{:#}", anyhow::Error::from(error))))?;

        let status = reply.status();
        let is_outage = status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED;
        if is_outage || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(failed(status));
        }
        Ok(reply)
    }
}

fn redirect_target(reply: &Response<Incoming>, asked: &Url) -> Option<Url> {
    if !reply.status().is_redirection() {
        return None;
    }
    let location = reply.headers().get(header::LOCATION)?.to_str().ok()?;
    asked.join(location).ok()
}

/// Writes a body to a temporary file, and takes no more bytes than the pointer promised.
async fn receive(mut body: Incoming, size: u64, cache: &Path) -> Result<NamedTempFile> {
    let file = NamedTempFile::new_in(cache).map_err(failed)?;
    let mut writer = fs::File::from_std(file.reopen().map_err(failed)?);

    let mut received = 0;
    while let Some(frame) = timeout(IDLE_TIMEOUT, body.frame()).await.map_err(failed)? {
        let data = frame.map_err(failed)?.into_data().unwrap_or_default();
        received += data.len() as u64;
        if received > size {
            break;
        }
        writer.write_all(&data).await.map_err(failed)?;
    }

    writer.flush().await.map_err(failed)?;
    Ok(file)
}

/// Moves a file into the cache if its digest is `oid`, and deletes the file otherwise.
async fn keep_if_intact(file: NamedTempFile, oid: &Digest, cache: &Path) -> Result<()> {
    let destination = cache.join(oid.as_str());
    let oid = oid.clone();

    let keep = move || {
        if Digest::of_reader(file.reopen()?)? == oid {
            file.as_file().sync_all()?;
            file.persist(destination)?;
        }
        io::Result::Ok(())
    };
    blocking(keep).await.map_err(failed)
}

fn failed(cause: impl Display) -> Error {
    Error::unavailable(format!("cannot download from Git LFS: {cause}"))
}
