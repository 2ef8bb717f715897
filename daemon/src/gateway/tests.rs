//! Tests the gateway's limits, with no sandbox.

use futures_util::StreamExt;
use hyper_util::client::proxy::matcher::Matcher;
use tempfile::{NamedTempFile, TempDir};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, UnixListener, UnixStream},
    sync::mpsc,
    time::Instant,
};
use tokio_stream::wrappers::UnixListenerStream;

use super::{
    evidence::{Entry, Evidence},
    proxy::Proxy,
    routes::Routes,
    server::{Gateway, HEADER_TIMEOUT},
    shared::MAX_TRANSFERS,
};

/// Starts a gateway whose proxy allows one loopback server, which never answers.
async fn start_gateway() -> (TempDir, TcpListener) {
    let directory = TempDir::new().unwrap();
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();

    let rule = server.local_addr().unwrap().to_string().parse().unwrap();
    let no_host_proxy = Box::leak(Box::new(Matcher::builder().build()));
    let gateway = Gateway::new(
        None,
        Some(Proxy::new(vec![rule], no_host_proxy)),
        Routes::new(Vec::new(), false),
        Evidence::open(&directory.path().join("evidence")).unwrap(),
        mpsc::unbounded_channel().0,
    );

    let listener = UnixListener::bind(directory.path().join("socket")).unwrap();
    let connections = UnixListenerStream::new(listener).map(|stream| Ok(Box::new(stream?) as _));
    tokio::spawn(async move { gateway.serve(connections.boxed()).await });

    (directory, server)
}

async fn send(directory: &TempDir, request: &str) -> UnixStream {
    let socket = directory.path().join("socket");
    let mut stream = UnixStream::connect(socket).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn read_status(stream: &mut UnixStream) -> String {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).await.unwrap();
    String::from_utf8_lossy(&start["HTTP/1.1 ".len()..]).into()
}

#[tokio::test(start_paused = true)]
async fn a_request_that_never_ends_loses_its_connection() {
    let (directory, _server) = start_gateway().await;
    let start = Instant::now();

    let mut stream = send(&directory, "GET / HT").await;
    stream.read_to_end(&mut Vec::new()).await.unwrap();

    assert!(start.elapsed() >= HEADER_TIMEOUT);
}

#[tokio::test]
async fn a_requests_headers_may_have_64_kib_and_no_more() {
    let (directory, _server) = start_gateway().await;
    let status_for = async |bytes: usize| {
        let start = "GET /routes/none HTTP/1.1\r\npadding: ";
        let end = "\r\n\r\n";
        let padding = "a".repeat(bytes - start.len() - end.len());
        let mut stream = send(&directory, &format!("{start}{padding}{end}")).await;
        read_status(&mut stream).await
    };

    assert_eq!(status_for(64 << 10).await, "404");
    assert_eq!(status_for((64 << 10) + 1).await, "431");
}

#[tokio::test]
async fn downloads_are_bounded_in_number_and_in_idle_time() {
    let (directory, server) = start_gateway().await;
    let address = server.local_addr().unwrap();
    let request = format!("GET http://{address}/ HTTP/1.1\r\n\r\n");

    let mut stalled = Vec::new();
    let mut accepted = Vec::new();
    for _ in 0..MAX_TRANSFERS {
        stalled.push(send(&directory, &request).await);
        accepted.push(server.accept().await.unwrap());
    }

    let mut one_too_many = send(&directory, &request).await;
    assert_eq!(read_status(&mut one_too_many).await, "503");

    tokio::time::pause();
    assert_eq!(read_status(&mut stalled[0]).await, "502");
}

#[test]
fn a_flood_of_one_kind_of_evidence_pushes_out_no_other() {
    let file = NamedTempFile::new().unwrap();
    let evidence = Evidence::open(file.path()).unwrap();

    for _ in 0..20 {
        evidence.add(&Entry::ProviderError {
            cause: "a".repeat(1 << 20),
        });
    }
    evidence.add(&Entry::Allowed {
        destination: "last".into(),
    });

    let written = std::fs::read_to_string(file.path()).unwrap();
    assert!(written.len() < 17 << 20);
    assert!(written.contains(r#""type":"full""#));
    assert!(written.contains("last"));
}
