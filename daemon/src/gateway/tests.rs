use hyper_util::client::proxy::matcher::Matcher;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, UnixListener, UnixStream},
    time::Instant,
};
use tokio_stream::wrappers::UnixListenerStream;

use super::{evidence::Entry, *};

/// A gateway whose proxy allows one loopback server, which never answers.
async fn serving() -> (TempDir, TcpListener) {
    let (directory, server) = (
        TempDir::new().unwrap(),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let proxy = Proxy::new(
        vec![server.local_addr().unwrap().to_string().parse().unwrap()],
        Box::leak(Matcher::builder().build().into()),
    );
    let evidence = Evidence::open(&directory.path().join("evidence")).unwrap();
    let gateway = Gateway::new(
        None,
        Some(proxy),
        Routes::new(Vec::new(), false),
        evidence,
        0,
        mpsc::unbounded_channel().0,
    );
    let listener = UnixListener::bind(directory.path().join("socket")).unwrap();
    let connections = UnixListenerStream::new(listener).map(|stream| Ok(Box::new(stream?) as _));
    tokio::spawn(async move { gateway.serve(connections.boxed()).await });
    (directory, server)
}

async fn send(directory: &TempDir, request: &str) -> UnixStream {
    let mut stream = UnixStream::connect(directory.path().join("socket"))
        .await
        .unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn status(stream: &mut UnixStream) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).await.unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[tokio::test(start_paused = true)]
async fn a_request_that_never_ends_loses_its_connection() {
    let ((directory, _server), start) = (serving().await, Instant::now());
    send(&directory, "GET / HT")
        .await
        .read_to_end(&mut Vec::new())
        .await
        .unwrap();
    assert!(start.elapsed() >= HEADER_TIME);
}

#[tokio::test]
async fn downloads_are_bounded_in_number_and_in_idle_time() {
    let (directory, server) = serving().await;
    let request = format!(
        "GET http://{}/ HTTP/1.1\r\n\r\n",
        server.local_addr().unwrap()
    );
    let mut stalled = Vec::new();
    for _ in 0..MAX_OPEN {
        stalled.push((
            send(&directory, &request).await,
            server.accept().await.unwrap(),
        ));
    }
    assert_eq!(status(&mut send(&directory, &request).await).await, "503");
    tokio::time::pause();
    assert_eq!(status(&mut stalled[0].0).await, "502");
}

#[test]
fn a_flood_of_one_kind_of_evidence_pushes_out_no_other() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let evidence = Evidence::open(file.path()).unwrap();
    (0..20).for_each(|_| {
        evidence.add(Entry::ProviderError {
            cause: "a".repeat(1 << 20),
        })
    });
    evidence.add(Entry::Allowed {
        destination: "last".into(),
    });
    let kept = std::fs::read_to_string(file.path()).unwrap();
    assert!(kept.len() < 17 << 20 && kept.contains(r#""type":"full""#) && kept.contains("last"));
}
