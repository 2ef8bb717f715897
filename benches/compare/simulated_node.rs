//! Nodes that run nothing. They say that each pod runs, and answer each `exec` as its helper would.
//!
//! The daemon so does all of its own work: the watch, the link, the upload and the log.

use std::{
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    process::{Command, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use cordon_helper::{
    VERSION,
    link::{Link, Session, Target},
    pod::{ATTACH, REACH, SURVEY, Survey, UNREACHED, WINDOW_FOR_FILES},
    transfer::{Answer, Order},
    wire::ReadWire,
};
use cordon_testkit::{cluster_file, kubectl, run};
use futures_util::{SinkExt, StreamExt};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::{
    Message,
    handshake::server::{Request, Response},
};

/// The first byte of a message says which of a program's streams it is of.
const INPUT: u8 = 0;
const OUTPUT: u8 = 1;
const STATUS: u8 = 3;

/// Adds so many nodes to the cluster, which take the pods of `namespace`.
pub fn start(namespace: &str, nodes: usize) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let room = json!({ "cpu": "64", "memory": "512Gi", "pods": "110" });
    for number in 0..nodes {
        let name = format!("simulated-{number}");
        let architecture = if cfg!(target_arch = "x86_64") {
            "amd64"
        } else {
            "arm64"
        };
        let labels = json!({ "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture });
        let status = json!({
            "capacity": room,
            "addresses": [{ "type": "InternalIP", "address": "127.0.0.1" }],
            "daemonEndpoints": { "kubeletEndpoint": { "Port": listener.local_addr().unwrap().port() } },
        });
        let metadata = json!({ "name": name, "labels": labels });
        let node =
            json!({ "apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status });
        kubectl(&["create", "-f", "-"], &node.to_string());
        kubectl(
            &["taint", "node", &name, "node.kubernetes.io/not-ready-"],
            "",
        );
    }

    let namespace = namespace.to_owned();
    thread::spawn(move || report_on_pods(&namespace));
    thread::spawn(move || {
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(listen(listener))
    });
}

/// Says of each pod that has a node that it runs. Both programs here end with the cluster.
#[expect(
    clippy::zombie_processes,
    reason = "they run for as long as the benchmark"
)]
fn report_on_pods(namespace: &str) {
    let socket = cluster_file("proxy.sock");
    let mut proxy = Command::new("kubectl");
    proxy.args(["proxy", "--unix-socket"]).arg(&socket);
    let proxy = proxy.stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(proxy.stdout.unwrap())
        .read_line(&mut String::new())
        .unwrap();

    let pods = format!("http://localhost/api/v1/namespaces/{namespace}/pods");
    let curl = || {
        let mut curl = Command::new("curl");
        curl.args(["-sSfN", "--noproxy", "*", "--unix-socket"])
            .arg(&socket);
        curl
    };
    let scheduled = format!("{pods}?watch=1&fieldSelector=spec.nodeName!=,status.phase=Pending");
    let watch = curl()
        .arg(scheduled)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();

    for line in BufReader::new(watch.stdout.unwrap()).lines() {
        let event: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if event["type"] != "ADDED" {
            continue;
        }
        let pod = &event["object"];
        let statuses = |list: &str, state: Value| {
            let containers = pod["spec"][list].as_array().into_iter().flatten();
            Vec::from_iter(containers.map(|it| json!({ "name": it["name"], "state": state })))
        };
        let status = json!({ "status": {
            "phase": "Running",
            "podIP": "127.0.0.1",
            "initContainerStatuses": statuses("initContainers", json!({ "terminated": { "exitCode": 0 } })),
            "containerStatuses": statuses("containers", json!({ "running": {} })),
        } });
        let address = format!(
            "{pods}/{}/status",
            pod["metadata"]["name"].as_str().unwrap()
        );
        let form = "Content-Type: application/merge-patch+json";
        run(curl().args(["-XPATCH", "-H", form, "-d", &status.to_string(), &address]));
    }
}

async fn listen(listener: std::net::TcpListener) {
    let certificate = CertificateDer::from_pem_file(cluster_file("certs/apiserver.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(cluster_file("certs/apiserver.key")).unwrap();
    #[allow(deprecated, reason = "only one provider is built in")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(
        tls.with_single_cert(vec![certificate], key).unwrap(),
    ));

    listener.set_nonblocking(true).unwrap();
    let listener = TcpListener::from_std(listener).unwrap();
    while let Ok((call, _)) = listener.accept().await {
        tokio::spawn(exec(tls.clone(), call));
    }
}

async fn exec(tls: TlsAcceptor, call: TcpStream) -> anyhow::Result<()> {
    let mut address = String::new();
    let accept = |request: &Request, mut response: Response| {
        address = request.uri().to_string();
        let protocol = "v4.channel.k8s.io".parse().unwrap();
        response
            .headers_mut()
            .insert("Sec-WebSocket-Protocol", protocol);
        Ok(response)
    };
    let socket = tokio_tungstenite::accept_hdr_async(tls.accept(call).await?, accept).await?;
    let (mut to_the_daemon, mut from_the_daemon) = socket.split();

    let (ours, theirs) = UnixStream::pair()?;
    thread::spawn(move || act_as_the_helper(&address, theirs));
    ours.set_nonblocking(true)?;
    let (mut output, mut input) = tokio::net::UnixStream::from_std(ours)?.into_split();
    tokio::spawn(async move {
        while let Some(Ok(message)) = from_the_daemon.next().await {
            if let [INPUT, bytes @ ..] = &message.into_data()[..] {
                input.write_all(bytes).await.ok();
            }
        }
    });

    let mut buffer = vec![OUTPUT; 4096];
    while let length @ 1.. = output.read(&mut buffer[1..]).await? {
        to_the_daemon
            .send(Message::binary(buffer[..=length].to_vec()))
            .await?;
    }
    let success = [&[STATUS], &br#"{"metadata":{},"status":"Success"}"#[..]].concat();
    Ok(to_the_daemon.send(Message::binary(success)).await?)
}

fn act_as_the_helper(address: &str, mut daemon: UnixStream) -> io::Result<()> {
    let (path, query) = address.split_once('?').unwrap();
    let pairs = url::form_urlencoded::parse(query.as_bytes());
    let command = Vec::from_iter(pairs.filter(|(name, _)| name == "command").map(|it| it.1));
    match &*command[1] {
        ATTACH => keep(daemon),
        SURVEY => Survey::default().write_to(&mut daemon),
        REACH if path.ends_with("beacon") => writeln!(daemon, "100"),
        REACH => writeln!(daemon, "{UNREACHED}"),
        _ => {
            let length = command.last().unwrap().parse().unwrap();
            io::copy(&mut daemon.take(length), &mut io::sink()).map(drop)
        }
    }
}

/// Takes the files and drops them, and then prints a line each second.
fn keep(mut daemon: UnixStream) -> io::Result<()> {
    let _name: [u8; 8] = daemon.array()?;
    let session = Arc::<Session>::default();
    let link = Link::with_window_for_files(session.port(), WINDOW_FOR_FILES);
    let mut port = session.port();
    let listening = link.clone();
    thread::spawn(move || while listening.receive(&mut port).is_ok() {});
    thread::spawn(move || session.carry_on(daemon));

    let open = |target| {
        let (ours, theirs) = UnixStream::pair()?;
        let stream = link.open(target)?;
        thread::spawn(move || stream.join(&theirs, Shutdown::Both));
        io::Result::Ok(ours)
    };
    let files = open(Target::Files)?;
    let mut orders = BufReader::new(&files);
    while let Order::Put(record) = Order::read_from(&mut orders)? {
        io::copy(&mut (&mut orders).take(record.length), &mut io::sink())?;
    }
    Answer::Done.write_to(&mut BufWriter::new(&files))?;
    files.shutdown(Shutdown::Both)?;

    let mut log = open(Target::Log(0))?;
    log.write_all(&[VERSION; 33])?;
    let _greeting: [u8; 16] = log.array()?;
    log.write_all(&0u64.to_be_bytes())?;
    let line = [&200u32.to_be_bytes()[..], &[b'.'; 199], b"\n"].concat();
    loop {
        log.write_all(&line)?;
        thread::sleep(Duration::from_secs(1));
    }
}
