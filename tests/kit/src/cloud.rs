//! Makes a [`ModelServer`] hand out tokens as the clouds do, and refuse calls without a live one.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::model::{ModelServer, Received, Reply};

/// What each token starts with.
pub const TOKEN_START: &str = "standInToken";

/// The variables that keep AWS's and Google's logins from asking a metadata server.
pub const NO_METADATA_SERVER: [(&str, &str); 2] = [
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("NO_GCE_CHECK", "true"),
];

/// Returns the names of this process's variables that could lead a test to a real cloud.
pub fn inherited_variables() -> impl Iterator<Item = String> {
    let names = std::env::vars().map(|(name, _)| name);
    let starts = ["AWS_", "AZURE_", "GOOGLE_", "GCE_", "IDENTITY_", "MSI_"];
    names.filter(move |name| starts.iter().any(|start| name.starts_with(start)))
}

/// The part of a cloud that knows who may call.
#[derive(Clone)]
pub struct Cloud(Arc<Mutex<State>>);

/// What the cloud has seen, and how it behaves.
#[derive(Default)]
pub struct State {
    /// Each request for a token.
    pub logins: Vec<Received>,
    /// How many calls had no live token.
    pub refused: usize,
    /// Requests for a token get no answer while this is set.
    pub stalls: bool,
    /// The tokens that have not been revoked, and when each expires.
    pub live: Vec<(String, Instant)>,
}

impl Cloud {
    /// Answers each request to a path that ends in `/token`. Other requests get the status
    /// `refusal`, unless they hold a token that is younger than `lifetime`.
    pub fn on(server: &ModelServer, lifetime: Duration, refusal: u16) -> Self {
        let cloud = Self(Arc::default());
        let hook = cloud.clone();
        server.answer_with(move |request| {
            let path = request.path().split('?').next().unwrap_or_default();
            if path.ends_with("/token") {
                return Some(hook.log_in(request, lifetime));
            }

            let mut state = hook.state();
            let is_in_use = |(token, end): &(String, Instant)| {
                request.head.contains(token) && Instant::now() < *end
            };
            if state.live.iter().any(is_in_use) {
                return None;
            }
            state.refused += 1;
            let error = json!({ "message": "The token has expired" });
            Some(Reply::json(refusal, error))
        });
        cloud
    }

    /// Locks and returns the state.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// The reply has the fields of all three clouds.
    fn log_in(&self, request: &Received, lifetime: Duration) -> Reply {
        let number = {
            let mut state = self.state();
            state.logins.push(request.clone());
            state.logins.len()
        };
        while self.state().stalls {
            thread::sleep(Duration::from_millis(20));
        }

        let token = format!("{TOKEN_START}{number:04}");
        let end = jiff::Timestamp::now() + lifetime;
        let live = (token.clone(), Instant::now() + lifetime);
        self.state().live.push(live);
        let reply = json!({
            "access_token": token,
            "token_type": "Bearer",
            "resource": "https://ai.azure.com",
            "expires_in": lifetime.as_secs(),
            "ext_expires_in": lifetime.as_secs(),
            "expires_on": end.as_second().to_string(),
            "AccessKeyId": format!("ASIASTANDIN{number:09}"),
            "SecretAccessKey": format!("standInSecretKey{number:04}"),
            "Token": token,
            "Expiration": format!("{end:.3}"),
        });
        Reply::json(200, reply)
    }
}
