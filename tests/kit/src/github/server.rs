//! What applies to every request: headers, the token, ETags, the rate limit, and injected faults.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{self, DefaultBodyLimit},
    http::{HeaderMap, Method, Uri},
    response::Response,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{State, app, git, rest};

const RATE_LIMIT: u64 = 5000;

#[derive(Clone)]
pub enum Fault {
    /// Answers with this, and does nothing.
    Answer(u16, Vec<(&'static str, String)>, Value),
    /// Does the work, then answers 502.
    LoseReply,
    /// Answers 502, and does the work after this long.
    LandLate(Duration),
    /// Does the work, and sends half of the reply.
    Cut,
    /// Never answers, and does nothing.
    Hang,
    /// Does the work, and never answers.
    HangAfter,
}

impl Fault {
    pub fn status(status: u16, message: &str) -> Self {
        Self::Answer(status, Vec::new(), json!({ "message": message }))
    }
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// The method, path and query.
    pub line: String,
    pub at: Instant,
    /// It is never answered.
    pub hangs: bool,
}

pub struct Call {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.uri.query()?.as_bytes());
        pairs
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into())
    }
}

impl Answer {
    pub fn json(status: u16, body: Value) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.to_string().into(),
        }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({ "message": message }))
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }
}

type Shared = Arc<Mutex<State>>;

pub async fn serve(listener: TcpListener, state: Shared) {
    let handler = async |extract::State(state), method, uri, headers, body| {
        let answer = with_faults(
            state,
            Call {
                method,
                uri,
                headers,
                body,
            },
        )
        .await;
        let head = Response::builder().status(answer.status);
        answer
            .headers
            .iter()
            .fold(head, |head, (name, value)| head.header(name, value))
            .body(Body::from(answer.body))
            .unwrap()
    };
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap());
    axum::serve(
        listener,
        Router::new()
            .fallback(handler)
            .layer(DefaultBodyLimit::disable())
            .with_state(state),
    )
    .await
    .unwrap();
}

pub fn matches(pattern: &str, line: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == line,
        Some((start, rest)) => line
            .strip_prefix(start)
            .is_some_and(|line| (0..=line.len()).any(|from| matches(rest, &line[from..]))),
    }
}

async fn with_faults(state: Shared, call: Call) -> Answer {
    let line = format!("{} {}", call.method, call.uri);
    let fault = {
        let mut state = state.lock().unwrap();
        let fault = state
            .faults
            .iter_mut()
            .find(|(pattern, times, _)| *times > 0 && matches(pattern, &line));
        fault.map(|(_, times, fault)| {
            *times -= 1;
            fault.clone()
        })
    };
    let seen = |hangs| {
        state.lock().unwrap().seen.push(Seen {
            line: line.clone(),
            at: Instant::now(),
            hangs,
        })
    };
    let shared = state.clone();
    let work = async move {
        tokio::task::spawn_blocking(move || answer(&shared, &call))
            .await
            .unwrap()
    };
    let (answer, hangs) = match fault {
        None => (work.await, false),
        Some(Fault::Cut) => {
            let mut answer = work.await;
            answer.body.truncate(answer.body.len() / 2);
            (answer, false)
        }
        Some(Fault::Answer(status, headers, body)) => (
            headers
                .into_iter()
                .fold(Answer::json(status, body), |answer, (name, value)| {
                    answer.with(name, value)
                }),
            false,
        ),
        Some(fault) => {
            match fault {
                Fault::LandLate(delay) => drop(tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    work.await
                })),
                Fault::Hang => {}
                _ => drop(work.await),
            }
            (
                Answer::error(502, "Bad Gateway"),
                matches!(fault, Fault::Hang | Fault::HangAfter),
            )
        }
    };
    seen(hangs);
    if hangs {
        std::future::pending::<()>().await;
    }
    answer
}

fn answer(state: &Shared, call: &Call) -> Answer {
    if call.uri.path().starts_with("/git/") {
        return git::answer(state, call);
    }
    let mut state = state.lock().unwrap();
    if let Some(oid) = call.uri.path().strip_prefix("/storage/") {
        return git::lfs_object(&state, oid, call);
    }
    if call.header("user-agent").is_empty() {
        return Answer::error(403, "Request forbidden by administrative rules");
    }
    if call.header("x-github-api-version") != "2022-11-28" {
        return Answer::error(400, "Unsupported API version");
    }
    if let Some(answer) = app::answer(&mut state, call).or_else(|| {
        app::refusal(
            &state,
            call.header("authorization")
                .strip_prefix("Bearer ")
                .unwrap_or_default(),
            call,
        )
    }) {
        return answer;
    }
    let mut answer = rest::answer(&mut state, call);
    if call.method != Method::GET && answer.status < 300 && !call.uri.path().ends_with("/graphql") {
        state.landed.push(format!("{} {}", call.method, call.uri));
    }
    if call.method == Method::GET && answer.status == 200 {
        // The body alone decides, so a full last page stays unchanged when another appears behind it.
        let mut hasher = DefaultHasher::new();
        (&answer.body, &state.token).hash(&mut hasher);
        let etag = format!("W/\"{:x}\"", hasher.finish());
        if call.header("if-none-match") == etag {
            answer = Answer {
                status: 304,
                headers: Vec::new(),
                body: Vec::new(),
            };
        }
        answer = answer.with("etag", etag);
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
