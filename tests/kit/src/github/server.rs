//! The HTTP server, and what applies to every request: headers, the token, ETags, the rate limit,
//! delays and injected faults.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{self, ConnectInfo, DefaultBodyLimit},
    http::{HeaderMap, Method, Uri},
    response::Response,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{State, app, git, rest};

const RATE_LIMIT: u64 = 5000;

/// A way in which the stand-in fails a request.
#[derive(Clone)]
pub enum Fault {
    /// Answers with this status, these headers and this body, and does nothing.
    Answer(u16, Vec<(&'static str, String)>, Value),
    /// Does the work, then answers 502.
    LoseReply,
    /// Answers 502, and does the work after this long.
    LandLate(Duration),
    /// Does the work and answers, after this long.
    Late(Duration),
    /// Does the work, and sends half of the reply.
    Cut,
    /// Never answers, and does nothing.
    Hang,
    /// Does the work, and never answers.
    HangAfter,
}

impl Fault {
    /// Makes a fault that answers with an error in GitHub's format, and does nothing.
    pub fn status(status: u16, message: &str) -> Self {
        Self::Answer(status, Vec::new(), json!({ "message": message }))
    }
}

/// A request that reached the stand-in.
#[derive(Clone, Debug)]
pub struct Seen {
    /// The method, path and query.
    pub line: String,
    /// When the answer was ready, or when the request began to hang.
    pub at: Instant,
    /// Whether the request is never answered.
    pub hangs: bool,
    /// Whether the request was the first on its connection.
    pub connected: bool,
}

/// A request, with its whole body.
pub struct Call {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// A response, with its whole body.
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Call {
    /// Returns the value of a header, which is empty if the header is missing.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    /// Returns the decoded value of a parameter in the query.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.uri.query()?.as_bytes());
        pairs
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into())
    }
}

impl Answer {
    /// Makes an answer with no headers and no body.
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Vec::new(),
        }
    }
    /// Makes an answer whose body is a JSON value.
    pub fn json(status: u16, body: Value) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.to_string().into(),
        }
    }

    /// Makes an answer in the format of GitHub's errors.
    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({ "message": message }))
    }

    /// Adds a header.
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }
}

type Shared = Arc<Mutex<State>>;

/// Answers requests until the runtime shuts down.
pub async fn serve(listener: TcpListener, state: Shared) {
    let handler = async |extract::State(state), ConnectInfo(client), method, uri, headers, body| {
        let call = Call {
            method,
            uri,
            headers,
            body,
        };
        let connected = delay(&state, client).await;
        let answer = with_faults(state, call, connected).await;

        let mut response = Response::builder().status(answer.status);
        for (name, value) in &answer.headers {
            response = response.header(name, value);
        }
        response.body(Body::from(answer.body)).unwrap()
    };
    let router = Router::new()
        .fallback(handler)
        .layer(DefaultBodyLimit::disable())
        .with_state(state.clone());

    let listener = axum::serve::ListenerExt::tap_io(listener, move |stream| {
        stream.set_nodelay(true).unwrap();
        let new_connections = &mut state.lock().unwrap().new_connections;
        new_connections.extend(stream.peer_addr());
    });
    let service = router.into_make_service_with_connect_info::<SocketAddr>();
    axum::serve(listener, service).await.unwrap();
}

/// Waits as long as the network would. Returns whether the client's connection is new.
async fn delay(state: &Shared, client: SocketAddr) -> bool {
    let (is_new, delay) = {
        let mut state = state.lock().unwrap();
        let is_new = state.new_connections.remove(&client);
        (
            is_new,
            state.request_delay + state.connection_delay * u32::from(is_new),
        )
    };
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    is_new
}

/// Returns whether a whole line matches a pattern, in which `*` stands for any text.
pub fn matches(pattern: &str, line: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == line,
        Some((start, rest)) => line
            .strip_prefix(start)
            .is_some_and(|line| (0..=line.len()).any(|from| matches(rest, &line[from..]))),
    }
}

async fn with_faults(state: Shared, call: Call, connected: bool) -> Answer {
    let line = format!("{} {}", call.method, call.uri);
    let fault = take_fault(&mut state.lock().unwrap(), &line);
    let hangs = matches!(fault, Some(Fault::Hang | Fault::HangAfter));

    let shared = state.clone();
    let work = async move {
        tokio::task::spawn_blocking(move || answer(&shared, &call))
            .await
            .unwrap()
    };
    let bad_gateway = Answer::error(502, "Bad Gateway");
    let answer = match fault {
        None => work.await,
        Some(Fault::Late(delay)) => {
            tokio::time::sleep(delay).await;
            work.await
        }
        Some(Fault::Cut) => {
            let mut answer = work.await;
            answer.body.truncate(answer.body.len() / 2);
            answer
        }
        Some(Fault::Answer(status, headers, body)) => {
            let mut answer = Answer::json(status, body);
            for (name, value) in headers {
                answer = answer.with(name, value);
            }
            answer
        }
        Some(Fault::LandLate(delay)) => {
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                work.await
            });
            bad_gateway
        }
        Some(Fault::LoseReply | Fault::HangAfter) => {
            work.await;
            bad_gateway
        }
        Some(Fault::Hang) => bad_gateway,
    };

    state.lock().unwrap().seen.push(Seen {
        line,
        at: Instant::now(),
        hangs,
        connected,
    });
    if hangs {
        std::future::pending::<()>().await;
    }
    answer
}

/// Returns the first fault that applies to a request, and counts the request against that fault.
fn take_fault(state: &mut State, line: &str) -> Option<Fault> {
    let (_, times, fault) = state
        .faults
        .iter_mut()
        .find(|(pattern, times, _)| *times > 0 && matches(pattern, line))?;
    *times -= 1;
    Some(fault.clone())
}

fn answer(state: &Shared, call: &Call) -> Answer {
    if call.uri.path().starts_with("/git/") {
        return git::answer(state, call);
    }
    let mut state = state.lock().unwrap();
    if let Some(answer) = super::uploads::answer(&mut state, call) {
        return answer;
    }
    if let Some(oid) = call.uri.path().strip_prefix("/storage/") {
        return git::lfs_object(&state, oid, call);
    }
    if let Some(job) = call.uri.path().strip_prefix("/logs/") {
        return job_log(&mut state, job, call);
    }

    if call.header("user-agent").is_empty() {
        return Answer::error(403, "Request forbidden by administrative rules");
    }
    if call.header("x-github-api-version") != "2022-11-28" {
        return Answer::error(400, "Unsupported API version");
    }

    if let Some(answer) = app::answer(&mut state, call) {
        return answer;
    }
    let token = call.header("authorization").strip_prefix("Bearer ");
    if let Some(refusal) = app::refusal(&state, token.unwrap_or_default(), call) {
        return refusal;
    }

    let mut answer = rest::answer(&mut state, call);
    let is_a_write = call.method != Method::GET && !call.uri.path().ends_with("/graphql");
    if is_a_write && answer.status < 300 {
        state.landed.push(format!("{} {}", call.method, call.uri));
    }
    if call.method == Method::GET && answer.status == 200 {
        answer = with_etag(answer, &state.token, call);
    }
    state.rate_limit_used += u64::from(answer.status != 304);

    // Enterprise Server has no limit by default.
    if state.prefix.is_empty() {
        answer = answer
            .with(
                "x-ratelimit-remaining",
                RATE_LIMIT - state.rate_limit_used % RATE_LIMIT,
            )
            .with("x-ratelimit-resource", "core");
    }
    answer
}

/// Stands for the host that stores the logs of Actions. No token may be sent there.
fn job_log(state: &mut State, job: &str, call: &Call) -> Answer {
    if !call.header("authorization").is_empty() {
        return Answer::error(400, "The address is signed already");
    }
    let log = &state.repo("acme/app").check_run(job)["log"];
    Answer {
        body: log.as_str().unwrap().into(),
        ..Answer::empty(200)
    }
}

/// Adds an ETag, and answers 304 if the client already has that one.
///
/// The headers have no part in the tag. As on GitHub, a full last page therefore counts as
/// unchanged when another page appears behind it.
fn with_etag(answer: Answer, token: &str, call: &Call) -> Answer {
    let mut hasher = DefaultHasher::new();
    (&answer.body, token).hash(&mut hasher);
    let etag = format!("W/\"{:x}\"", hasher.finish());

    if call.header("if-none-match") == etag {
        Answer::empty(304).with("etag", etag)
    } else {
        answer.with("etag", etag)
    }
}
