//! A stand-in for a model's server, which gives whatever replies a test has queued.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::Value;

/// The provider's key in the tests. Every reply repeats it in a header, so that a test can see
/// whether it reaches the worker.
pub const KEY: &str = "sk-standInModelKey0123456789";

/// An HTTP server that records each request, and answers it with the next reply in its queue.
pub struct ModelServer {
    /// The server's address, with no path.
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    replies: VecDeque<Reply>,
    requests: Vec<Received>,
    hook: Option<Arc<Hook>>,
}

type Hook = dyn Fn(&Received) -> Option<Reply> + Send + Sync;

/// A request that reached the server.
#[derive(Clone)]
pub struct Received {
    /// The request line and the headers.
    pub head: String,
    /// The body, or null if the body is not JSON.
    pub body: Value,
    /// The body as it was sent.
    pub text: String,
}

impl Received {
    /// Returns the path, with any query.
    pub fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }
}

/// A reply to queue, with the way in which the server sends it.
#[derive(Clone)]
pub struct Reply {
    status: u16,
    content_type: &'static str,
    headers: String,
    chunks: Vec<String>,
    pause: Duration,
    cut: bool,
}

impl Reply {
    /// Makes a reply that is one JSON value.
    pub fn json(status: u16, body: Value) -> Self {
        Self {
            status,
            content_type: "application/json",
            headers: String::new(),
            chunks: vec![body.to_string()],
            pause: Duration::ZERO,
            cut: false,
        }
    }

    /// Makes a reply of server-sent events. A string becomes an event's data with no quotes.
    pub fn stream(events: &[Value]) -> Self {
        let event = |event: &Value| match (event.as_str(), event["type"].as_str()) {
            (Some(text), _) => format!("data: {text}\n\n"),
            (_, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
            _ => format!("data: {event}\n\n"),
        };
        Self {
            content_type: "text/event-stream",
            chunks: events.iter().map(event).collect(),
            ..Self::json(200, Value::Null)
        }
    }

    /// Adds a header.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Pauses after each chunk.
    pub fn slowly(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }

    /// Sends a few bytes at a time.
    pub fn in_pieces(self) -> Self {
        let pieces = self
            .chunks
            .concat()
            .as_bytes()
            .chunks(7)
            .map(|piece| String::from_utf8_lossy(piece).into())
            .collect();
        Self {
            chunks: pieces,
            ..self
        }
        .slowly(Duration::from_millis(1))
    }

    /// Closes the connection where the end of the body would be.
    pub fn cut(self) -> Self {
        Self { cut: true, ..self }
    }

    /// Returns the whole body, as a client should receive it.
    pub fn text(&self) -> String {
        self.chunks.concat()
    }
}

impl ModelServer {
    /// Starts a server on a free port, with an empty queue.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };

        let state = server.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || serve(&stream, &state));
            }
        });
        server
    }

    /// Adds a reply to the end of the queue. A request that finds the queue empty gets status 500.
    pub fn queue(&self, reply: Reply) {
        self.state.lock().unwrap().replies.push_back(reply);
    }

    /// Shows each request to `hook` first. The queue is used only if `hook` gives no reply.
    pub fn answer_with(&self, hook: impl Fn(&Received) -> Option<Reply> + Send + Sync + 'static) {
        self.state.lock().unwrap().hook = Some(Arc::new(hook));
    }

    /// Returns every request so far, oldest first.
    pub fn requests(&self) -> Vec<Received> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);

    while let Some(request) = read_request(&mut reader)? {
        let hook = {
            let mut state = state.lock().unwrap();
            state.requests.push(request.clone());
            state.hook.clone()
        };
        let reply = hook.and_then(|hook| hook(&request));
        let reply = reply.or_else(|| state.lock().unwrap().replies.pop_front());
        let reply = reply.unwrap_or(Reply::json(500, "no reply is queued".into()));

        write_head_and_chunks(stream, &reply)?;
        if reply.cut {
            break;
        }
        stream.write_all(b"0\r\n\r\n")?;
        if request.head.contains(" HTTP/1.0\r\n") {
            break;
        }
    }
    Ok(())
}

/// Reads the next request, unless the client has closed the connection.
fn read_request(reader: &mut impl BufRead) -> io::Result<Option<Received>> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        let length = reader.read_line(&mut head)?;
        if length == 0 {
            return Ok(None);
        }
    }

    let length = head
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;

    let text = String::from_utf8_lossy(&body).into_owned();
    let body = serde_json::from_str(&text).unwrap_or_default();
    Ok(Some(Received { head, body, text }))
}

fn write_head_and_chunks(mut stream: &TcpStream, reply: &Reply) -> io::Result<()> {
    let head = format!(
        "HTTP/1.1 {} X\r\ncontent-type: {}\r\ntransfer-encoding: chunked\r\n\
         x-request-id: {KEY}\r\nx-account: acme\r\n{}\r\n",
        reply.status, reply.content_type, reply.headers
    );
    stream.write_all(head.as_bytes())?;

    for chunk in &reply.chunks {
        stream.write_all(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes())?;
        thread::sleep(reply.pause);
    }
    Ok(())
}
