//! Tests the limits of a write on a credential route. Each test plays the worker and the operator.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::StreamExt;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use tempfile::TempDir;
use tokio::{
    io::{DuplexStream, duplex},
    net::TcpListener,
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{RouteClient, Routes};
use crate::{
    config::Config,
    gateway::{event::GatewayEvent, evidence::Evidence, server::Gateway},
};

#[tokio::test]
async fn a_write_may_have_a_body_of_1_mib_and_no_more() {
    let mut rig = Rig::new().await;

    let held = rig.write(1 << 20).await.unwrap();
    assert_eq!(held.answer(true).await.1, "got 1048576 bytes");

    let (status, _) = rig.write((1 << 20) + 1).await.unwrap_err();
    assert_eq!(status, StatusCode::PAYLOAD_TOO_LARGE);
}

#[tokio::test]
async fn four_writes_are_held_at_a_time() {
    let mut rig = Rig::new().await;
    let mut held = Vec::new();
    for _ in 0..4 {
        held.push(rig.write(1).await.unwrap());
    }

    assert_forbidden(rig.write(1).await, "too many writes are waiting");

    held.remove(0).answer(false).await;
    assert!(rig.write(1).await.is_ok());
}

#[tokio::test]
async fn a_run_may_ask_for_a_hundred_writes_whatever_the_answers_are() {
    let mut rig = Rig::new().await;
    for number in 0..100 {
        rig.write(1).await.unwrap().answer(number % 2 == 0).await;
    }

    assert_forbidden(rig.write(1).await, "no more writes");
}

#[tokio::test]
async fn a_held_writes_url_and_headers_together_are_under_4_kib() {
    let mut rig = Rig::new().await;
    let accept = "a".repeat(2000);
    let fixed_bytes = format!("{}/accept: {accept}", rig.service_url).len();
    let write_of = |bytes: usize| {
        let path = "p".repeat(bytes - fixed_bytes);
        let request = Request::put(format!("/routes/service/{path}"));
        request
            .header("accept", &accept)
            .body(Full::default())
            .unwrap()
    };

    assert!(rig.send(write_of(4095)).await.is_ok());
    assert_forbidden(rig.send(write_of(4096)).await, "under 4 KiB");
}

/// The status and the body that the worker gets.
type Reply = (StatusCode, String);

/// A gateway with one route, `service`, which leads to a server on loopback.
struct Rig {
    service_url: String,
    connections: mpsc::UnboundedSender<DuplexStream>,
    events: mpsc::UnboundedReceiver<GatewayEvent>,
    _directory: TempDir,
}

/// A write that waits for the operator.
#[derive(Debug)]
struct Held {
    answer: oneshot::Sender<bool>,
    reply: JoinHandle<Reply>,
}

impl Rig {
    async fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let service_url = start_service().await;

        let image = "a".repeat(64);
        let text = format!(
            "state_dir = 'state'\n\
             [worker]\nharness = 'custom'\ncommand = ['agent']\n\
             [sandbox]\nengine = 'unix:///fake'\nimage = 'sha256:{image}'\n\
             [[route]]\nname = 'service'\nurl = '{service_url}'\nsecret = {{ file = 'unread' }}\n\
             [[repo]]\npath = '.'\nroutes = ['service']\n"
        );
        let config = Config::parse(&directory.path().join("config.toml"), &text).unwrap();
        let mut route = config.repos[0].routes[0].clone();
        route.scope.methods = vec!["PUT".into()];
        route.secret.set_value("secret-for-tests".into()).await;

        let (reports, events) = mpsc::unbounded_channel();
        let gateway = Gateway::new(
            None,
            None,
            Routes::new(vec![RouteClient::new(route)], true),
            Evidence::open(&directory.path().join("evidence")).unwrap(),
            reports,
        );
        let (connections, accepted) = mpsc::unbounded_channel();
        let accepted = UnboundedReceiverStream::new(accepted).map(|it| Ok(Box::new(it) as _));
        tokio::spawn(async move { gateway.serve(accepted.boxed()).await });

        Self {
            service_url,
            connections,
            events,
            _directory: directory,
        }
    }

    /// Sends a write whose body has this many bytes.
    async fn write(&mut self, bytes: usize) -> Result<Held, Reply> {
        let request = Request::put("/routes/service/file").body(vec![b'a'; bytes].into());
        self.send(request.unwrap()).await
    }

    /// Sends a request. Returns the gateway's reply as an error if the request is not held.
    async fn send(&mut self, request: Request<Full<Bytes>>) -> Result<Held, Reply> {
        let (ours, theirs) = duplex(64 << 10);
        self.connections.send(theirs).unwrap();
        let handshake = client::conn::http1::handshake(TokioIo::new(ours));
        let (mut sender, connection) = handshake.await.unwrap();
        tokio::spawn(connection);

        let mut reply = tokio::spawn(async move {
            let (head, body) = sender.send_request(request).await.unwrap().into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            (head.status, String::from_utf8_lossy(&body).into_owned())
        });
        loop {
            let event = tokio::select! {
                refusal = &mut reply => return Err(refusal.unwrap()),
                event = self.events.recv() => event.unwrap(),
            };
            if let GatewayEvent::Held { answer, .. } = event {
                return Ok(Held { answer, reply });
            }
        }
    }
}

impl Held {
    async fn answer(self, is_approved: bool) -> Reply {
        self.answer.send(is_approved).unwrap();
        self.reply.await.unwrap()
    }
}

/// Starts a server that answers with the size of each request's body, and returns its URL.
async fn start_service() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());

    let service = service_fn(|request: Request<Incoming>| async {
        let body = request.into_body().collect().await.unwrap().to_bytes();
        let text = format!("got {} bytes", body.len());
        Ok::<_, Infallible>(Response::new(text))
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let http = server::conn::http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
        }
    });
    url
}

#[track_caller]
fn assert_forbidden(outcome: Result<Held, Reply>, why: &str) {
    let (status, text) = outcome.unwrap_err();
    assert_eq!(status, StatusCode::FORBIDDEN);
    assert!(text.contains(why), "{text}");
}
