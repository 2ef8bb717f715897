//! A forge's API on loopback, for unit tests. Each test says what the server answers.

use std::{convert::Infallible, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use secrecy::SecretString;
use tokio::net::TcpListener;
use url::Url;

use super::{account::Account, client::Client, credential::Credential};
use crate::{
    forge::{
        error::{Error, Result},
        repository::Repository,
    },
    git::Remote,
};

/// Starts a server that ends with the test, and returns a client for an account on that server.
pub async fn serve(
    open_account: fn(&Url) -> anyhow::Result<Account>,
    answer: impl Fn(Request<Bytes>) -> Response<String> + Copy + Send + Sync + 'static,
) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());

    let service = service_fn(move |request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let response = answer(Request::from_parts(head, body));
        Ok::<_, Infallible>(response.map(Full::<Bytes>::from))
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });

    let account = open_account(&url.parse().unwrap()).unwrap();
    Client::new(&Arc::new(account), Arc::new(FixedToken))
}

/// Returns a repository to ask the server about.
pub fn repository() -> Repository {
    Repository {
        identity: "forge:127.0.0.1/1".into(),
        id: Some(1),
        name: "acme/app".into(),
        default_branch: None,
        read_only: None,
        public: false,
        remote: Remote::Local("unused".into()),
    }
}

struct FixedToken;

#[async_trait]
impl Credential for FixedToken {
    async fn token(&self) -> Result<SecretString> {
        Ok("token-for-tests".into())
    }

    async fn rejected(&self, _token: &SecretString, complaint: String) -> Error {
        Error::Unusable(complaint)
    }
}
