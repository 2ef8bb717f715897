//! The daemon's own HTTP client. It follows no redirect, and sends https through the host's proxy, if that has one.

use std::{
    error::Error,
    sync::LazyLock,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{StatusCode, Uri, uri::Scheme};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Body;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::{
            connect::{HttpConnector, proxy::Tunnel},
            {self},
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioIo},
};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower_service::Service;

pub const USER_AGENT: &str = concat!("cordon/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIME: Duration = Duration::from_secs(30);
const FETCH_TIME: Duration = Duration::from_secs(30);
const MAX_FETCHED: usize = 16 << 20;

pub type Client<B> = legacy::Client<HttpsConnector<Connector>, B>;

pub static HOST_PROXY: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// Trusts the host's certificate authorities, or those that `SSL_CERT_FILE` names.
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

pub fn client<B: Body<Data: Send> + Send>() -> Client<B> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIME));
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(TLS.clone())
        .https_or_http()
        .enable_http1();
    legacy::Client::builder(TokioExecutor::new()).build(connector.wrap_connector(Connector(tcp)))
}

/// One request with no body, for a small reply.
pub async fn fetch(request: http::request::Builder) -> anyhow::Result<(StatusCode, Bytes)> {
    let exchange = async {
        let (head, body) = client()
            .request(request.body(Empty::<Bytes>::new())?)
            .await?
            .into_parts();
        let body = Limited::new(body, MAX_FETCHED)
            .collect()
            .await
            .map_err(anyhow::Error::from_boxed)?;
        Ok((head.status, body.to_bytes()))
    };
    tokio::time::timeout(FETCH_TIME, exchange)
        .await
        .unwrap_or_else(|_| Err(anyhow::anyhow!("it does not answer")))
}

/// The certificates in `SSL_CERT_FILE`, if that is set. Such a file may hold a private key too, which is left out.
pub fn host_authorities() -> anyhow::Result<Option<String>> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let Some(file) = std::env::var_os("SSL_CERT_FILE") else {
        return Ok(None);
    };
    let pem = anyhow::Context::context(std::fs::read_to_string(file), "cannot read SSL_CERT_FILE")?;
    let certificate = |rest: &str| Some(format!("{BEGIN}{}{END}\n", rest.split_once(END)?.0));
    Ok(Some(
        pem.split(BEGIN).skip(1).filter_map(certificate).collect(),
    ))
}

/// Plain http never goes through the proxy, which would then see any credential.
#[derive(Clone)]
pub struct Connector(HttpConnector);

impl Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let Some(proxy) = HOST_PROXY
            .intercept(&uri)
            .filter(|_| uri.scheme() == Some(&Scheme::HTTPS))
        else {
            return self.0.call(uri).err_into().boxed();
        };
        if proxy.uri().scheme() != Some(&Scheme::HTTP) {
            return std::future::ready(Err("the proxy in HTTPS_PROXY or ALL_PROXY is not an http:// one. Change it, or add this host to NO_PROXY".into())).boxed();
        }
        let tunnel = Tunnel::new(proxy.uri().clone(), self.0.clone());
        let mut tunnel = proxy
            .basic_auth()
            .cloned()
            .into_iter()
            .fold(tunnel, Tunnel::with_auth);
        tunnel.call(uri).err_into().boxed()
    }
}
