//! The daemon's own HTTP client.
//!
//! It follows no redirect, and sends https through the host's proxy if the host has one.

use std::{
    error::Error,
    sync::LazyLock,
    task::{Context, Poll},
    time::Duration,
};

use anyhow::Context as _;
use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{Request, Response, StatusCode, Uri, uri::Scheme};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Body;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower_service::Service;

use super::host_proxy::{self, HOST_PROXY};

/// The `User-Agent` that names Cordon and its version. A caller adds it to each request.
pub const USER_AGENT: &str = concat!("cordon/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_FETCHED_BYTES: usize = 16 << 20;

/// An HTTP/1 client whose requests have bodies of type `B`. Its clones share their connections.
pub type Client<B> = legacy::Client<HttpsConnector<Connector>, B>;

/// The TLS settings. They trust the host's certificate authorities, or those in `SSL_CERT_FILE`.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but the provider that has needs cmake"
)]
static TLS: LazyLock<ClientConfig> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ClientConfig::builder()
        .with_root_certificates(roots)
        .with_no_client_auth()
});

/// Creates a client for http and https. Only connecting has a timeout, so callers set their own.
pub fn client<B: Body<Data: Send> + Send>() -> Client<B> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));

    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(TLS.clone())
        .https_or_http()
        .enable_http1()
        .wrap_connector(Connector { tcp });
    legacy::Client::builder(TokioExecutor::new()).build(connector)
}

/// Sends one request with no body, and returns the reply's status and body.
pub async fn fetch(request: http::request::Builder) -> anyhow::Result<(StatusCode, Bytes)> {
    let (head, body) = exchange(request.body(Bytes::new())?).await?.into_parts();
    Ok((head.status, body))
}

/// Sends one request, and returns the whole reply.
///
/// Fails if the reply is larger than 16 MiB, or takes more than 30 seconds.
pub async fn exchange(request: Request<Bytes>) -> anyhow::Result<Response<Bytes>> {
    let exchange = async {
        let (head, body) = client().request(request.map(Full::new)).await?.into_parts();
        let body = Limited::new(body, MAX_FETCHED_BYTES)
            .collect()
            .await
            .map_err(anyhow::Error::from_boxed)?;
        Ok(Response::from_parts(head, body.to_bytes()))
    };
    match tokio::time::timeout(FETCH_TIMEOUT, exchange).await {
        Ok(reply) => reply,
        Err(_) => anyhow::bail!("it does not answer"),
    }
}

/// Returns the certificates in `SSL_CERT_FILE` as PEM, or `None` if that variable is not set.
///
/// The file may hold a private key too, which is left out.
pub fn host_authorities() -> anyhow::Result<Option<String>> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";

    let Some(file) = std::env::var_os("SSL_CERT_FILE") else {
        return Ok(None);
    };
    let pem = std::fs::read_to_string(file).context("cannot read SSL_CERT_FILE")?;

    let mut certificates = String::new();
    for after_begin in pem.split(BEGIN).skip(1) {
        if let Some((body, _)) = after_begin.split_once(END) {
            certificates += &format!("{BEGIN}{body}{END}\n");
        }
    }
    Ok(Some(certificates))
}

/// Opens TCP connections, and tunnels those for https through the host's proxy.
///
/// Plain http never goes through the proxy, which would then see any credential.
#[derive(Clone)]
pub struct Connector {
    tcp: HttpConnector,
}

impl Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.tcp.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let is_https = uri.scheme() == Some(&Scheme::HTTPS);
        let proxy = match HOST_PROXY.intercept(&uri) {
            Some(proxy) if is_https => proxy,
            Some(_) | None => return self.tcp.call(uri).err_into().boxed(),
        };

        let host = uri.host().unwrap_or_default();
        let destination = format!("{host}:{}", uri.port_u16().unwrap_or(443));
        Box::pin(async move {
            let stream = host_proxy::connect(&proxy, Some(&destination)).await?;
            Ok(TokioIo::new(stream))
        })
    }
}
