//! A stand-in for a model's server, which gives whatever replies a test has queued.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::Value;

pub const KEY: &str = "sk-standInModelKey0123456789";

pub struct ModelServer {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    replies: VecDeque<Reply>,
    requests: Vec<Received>,
}

#[derive(Clone)]
pub struct Received {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
}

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

    /// Server-sent events. A string is sent as it is.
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

    pub fn text(&self) -> String {
        self.chunks.concat()
    }
}

impl ModelServer {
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

    pub fn queue(&self, reply: Reply) {
        self.state.lock().unwrap().replies.push_back(reply);
    }

    pub fn requests(&self) -> Vec<Received> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let length = head
            .to_lowercase()
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let reply = {
            let mut state = state.lock().unwrap();
            state.requests.push(Received {
                head,
                body: serde_json::from_slice(&body).unwrap_or_default(),
            });
            state
                .replies
                .pop_front()
                .unwrap_or(Reply::json(500, "no reply is queued".into()))
        };
        let Reply {
            status,
            content_type,
            headers,
            ..
        } = &reply;
        let head = format!(
            "HTTP/1.1 {status} X\r\ncontent-type: {content_type}\r\ntransfer-encoding: chunked\r\nx-request-id: {KEY}\r\nx-account: acme\r\n{headers}\r\n"
        );
        stream.write_all(head.as_bytes())?;
        for chunk in &reply.chunks {
            stream.write_all(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes())?;
            thread::sleep(reply.pause);
        }
        if reply.cut {
            return Ok(());
        }
        stream.write_all(b"0\r\n\r\n")?;
    }
}
