//! Compares a large download through the helper's relay and the egress proxy with the same download
//! through socat and tinyproxy.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Child, Command},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use cordon_testkit::{World, docker, run, until};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::{CORDON, compare};

/// The first argument that makes this program the client, which is how it runs in the container.
pub const CLIENT: &str = "--download";

const MEBIBYTES: usize = 256;
/// Gives socat a buffer as large as that of Cordon's tunnel, so that its default of 8 KiB does not
/// hold the baseline back.
const SOCAT: [&str; 2] = ["-b", "131072"];
const CORDON_RELAY: &str = "127.0.0.1:8787";
const SOCAT_PORT: u16 = 8888;
const TLS_HANDSHAKE: u8 = 0x16;

/// Times plain HTTP and a tunnel. One container has the client and both relays, so Cordon and the
/// baseline have the same limits.
pub fn measure() {
    let origin = start_origin();
    let relay = format!(
        "socat -d -d {} TCP-LISTEN:{SOCAT_PORT},bind=127.0.0.1,fork \
         UNIX-CONNECT:$output/baseline.sock 2>/tmp/socat &
        until grep -q listening /tmp/socat; do sleep 0.05; done; hold",
        SOCAT.join(" ")
    );
    let program = env::current_exe().unwrap();
    let image = Image::build();

    let mut world = World::new(CORDON, &relay);
    world.sandbox = format!(
        "image = '{}'\nnetwork = 'allowlist'\nallow = ['internal:{origin}']",
        image.0
    );

    // Neither side may pass the download on to a proxy of the host's.
    world
        .environment
        .extend(["no_proxy", "NO_PROXY"].map(|name| (name.into(), "localhost,127.0.0.1".into())));
    world.start();

    world.until_held(world.request("Measure"));
    let (tinyproxy, _processes) = start_baseline(&world);

    let container = &world.containers()[0];
    let name = program.file_name().unwrap().to_str().unwrap();
    for (way, label) in [("plain", "HTTP"), ("tunnel", "CONNECT")] {
        let inside = |proxy: &str| {
            let nanoseconds = docker(&["exec", container, name, CLIENT, way, proxy, &origin]);
            Duration::from_nanos(nanoseconds.parse().unwrap())
        };
        compare(
            &format!("{MEBIBYTES} MiB by {label}, socat and tinyproxy"),
            || inside(CORDON_RELAY),
            || inside(&format!("127.0.0.1:{SOCAT_PORT}")),
        );

        // The baseline above has one hop more than Cordon. This one has one hop fewer, so it is a
        // lower bound.
        compare(
            &format!("{MEBIBYTES} MiB by {label}, tinyproxy alone"),
            || inside(CORDON_RELAY),
            || download(way, &tinyproxy, &origin),
        );
    }
    world.stop();
}

/// Downloads through `proxy`, and returns the time that it took. The client times itself, so that
/// starting it is not counted.
pub fn download(way: &str, proxy: &str, origin: &str) -> Duration {
    let hello = client_hello();
    let mut buffer = vec![0; 1 << 20];

    let start = Instant::now();
    let mut stream = &TcpStream::connect(proxy).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    let request = if way == "tunnel" {
        format!("CONNECT {origin}")
    } else {
        format!("GET http://{origin}/")
    };
    stream
        .write_all(format!("{request} HTTP/1.1\r\nhost: {origin}\r\n\r\n").as_bytes())
        .unwrap();

    let mut reader = BufReader::new(stream);
    let head = read_head(&mut reader);
    assert_eq!(head[0].split(' ').nth(1), Some("200"), "{head:?}");

    if way == "tunnel" {
        stream.write_all(&hello).unwrap();
    }

    let mut left = MEBIBYTES << 20;
    while left > 0 {
        let length = reader.read(&mut buffer).unwrap();
        assert!(length > 0, "the download ended {left} bytes early");
        left = left.checked_sub(length).expect("the download is too long");
    }
    start.elapsed()
}

/// Returns a TLS ClientHello, with which Cordon requires a tunnel to start. The rest of the
/// download is not encrypted, since that would time the cipher.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, and no key is ever exchanged here"
)]
fn client_hello() -> Vec<u8> {
    let config = ClientConfig::builder()
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth();
    let mut connection =
        ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut hello = Vec::new();
    connection.write_tls(&mut hello).unwrap();
    hello
}

fn read_head(reader: impl BufRead) -> Vec<String> {
    reader
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect()
}

/// Starts a server that answers a request, or a ClientHello, with the download. Returns its host
/// and port.
fn start_origin() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("localhost:{}", listener.local_addr().unwrap().port());
    thread::spawn(move || {
        listener
            .incoming()
            .try_for_each(|stream| send_download(&stream?))
    });
    origin
}

fn send_download(mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    // All that was sent is read, since closing with some of it unread would reset the connection.
    if reader.fill_buf()?.first() == Some(&TLS_HANDSHAKE) {
        let mut header = [0; 5];
        reader.read_exact(&mut header)?;
        reader.read_exact(&mut vec![
            0;
            u16::from_be_bytes([header[3], header[4]]).into()
        ])?;
    } else {
        read_head(reader);
        stream.write_all(
            format!(
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n",
                MEBIBYTES << 20
            )
            .as_bytes(),
        )?;
    }

    let mebibyte = vec![b'x'; 1 << 20];
    (0..MEBIBYTES).try_for_each(|_| stream.write_all(&mebibyte))
}

/// Starts tinyproxy, and returns its address. It cannot listen on a Unix socket, so a second socat
/// does that for it.
fn start_baseline(world: &World) -> (String, [Process; 2]) {
    // tinyproxy cannot choose a free port for itself.
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let config = world.path("tinyproxy.conf");
    fs::write(
        &config,
        format!(
            "Listen 127.0.0.1\nPort {}\nLogLevel Critical\n",
            address.port()
        ),
    )
    .unwrap();
    let tinyproxy = Process::start(Command::new("tinyproxy").args(["-d", "-c"]).arg(config));

    let socket = world.path("state/work/1-1/output/baseline.sock");
    let ends = [
        format!("UNIX-LISTEN:{},mode=666,fork", socket.display()),
        format!("TCP:{address}"),
    ];
    let socat = Process::start(Command::new("socat").args(SOCAT).args(ends));

    until(|| socket.exists() && TcpStream::connect(address).is_ok());
    (address.to_string(), [tinyproxy, socat])
}

/// A child process that is killed when this is dropped.
struct Process(Child);

impl Process {
    fn start(command: &mut Command) -> Self {
        Self(
            command
                .spawn()
                .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")),
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// An image with socat and this program. The program changes with each build, so the image is
/// removed when this is dropped.
struct Image(String);

impl Image {
    fn build() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kit/image-with.sh");
        let socat = run(Command::new("sh").args(["-c", "command -v socat"]));
        Self(run(Command::new("sh")
            .args([script, "bench", &socat])
            .arg(env::current_exe().unwrap())))
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let removal = Command::new("docker").args(["rmi", &self.0]).output();
        if !removal.is_ok_and(|ran| ran.status.success()) {
            eprintln!("The image {} could not be removed.", self.0);
        }
    }
}
