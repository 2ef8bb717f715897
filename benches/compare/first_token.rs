//! The delay that the helper's relay and the gateway add to a stream's first event.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::{Duration, Instant},
};

use cordon_testkit::{
    World,
    model::{ModelServer, Reply},
};
use serde_json::json;

use crate::{CORDON, compare};

const CALLS: usize = 101;

/// Times the first event through the gateway and straight from the server. It uses the host
/// executor, which has the same relay as a container, on a port that this process can reach.
pub fn measure() {
    measure_with("", "First streamed token, 20 kB request");
    let bedrock = "provider = 'bedrock'\nregion = 'us-east-1'";
    measure_with(bedrock, "The same, signed for Bedrock");
}

/// `keys` are more lines for `[model]`.
fn measure_with(keys: &str, title: &str) {
    let mut world = World::new(CORDON, "echo $CORDON_MODEL_URL $CORDON_MODEL_TOKEN; hold");
    let server = ModelServer::start();
    world.sandbox = format!(
        "executor = 'host'\ntrust_host = true\n[model]\napi = 'openai'\nurl = '{}'\nname = 'm'\n\
         max_tokens_per_run = 1_000_000_000\n{keys}",
        server.url
    );
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        world
            .environment
            .push((name.into(), format!("madeUp{name}")));
    }
    world.start();

    world.until_held(world.request("Measure"));
    let log = world.log(1);
    let (url, token) = log.lines().next().unwrap().split_once(' ').unwrap();

    let message = json!({ "role": "user", "content": "word ".repeat(4000) });
    let body = json!({ "model": "m", "stream": true, "messages": [message] }).to_string();
    let request = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nhost: a\r\nx-api-key: {token}\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    );
    let events = [
        json!({ "choices": [{ "delta": { "content": "FIRST" } }] }),
        json!("[DONE]"),
    ];

    let median = |url: &str| {
        let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
        stream.set_nodelay(true).unwrap();
        let mut times = [Duration::ZERO; CALLS].map(|_| {
            server.queue(Reply::stream(&events).slowly(Duration::from_millis(2)));
            let start = Instant::now();
            stream.write_all(request.as_bytes()).unwrap();
            let mut seen = String::new();
            read_until(&mut stream, &mut seen, "FIRST");
            let time = start.elapsed();
            read_until(&mut stream, &mut seen, "\r\n0\r\n\r\n");
            time
        });
        times.sort();
        times[CALLS / 2]
    };

    compare(title, || median(url), || median(&server.url));
    world.stop();
}

fn read_until(stream: &mut TcpStream, seen: &mut String, wanted: &str) {
    while !seen.contains(wanted) {
        let mut buffer = [0; 4096];
        let length = stream.read(&mut buffer).unwrap();
        assert!(length > 0, "the reply ended early: {seen}");
        *seen += &String::from_utf8_lossy(&buffer[..length]);
    }
}
