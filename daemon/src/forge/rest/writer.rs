//! Sends writes to a repository, at the pace that the forge and the config allow.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::Value;

use super::{account::Request, client::Client, reply::Reply};
use crate::forge::{
    error::{Error, Result},
    repository::Repository,
};

/// The statuses below 500 that say nothing against the write itself.
const PASSING_FAULTS: [StatusCode; 3] = [
    StatusCode::PROXY_AUTHENTICATION_REQUIRED,
    StatusCode::REQUEST_TIMEOUT,
    StatusCode::TOO_EARLY,
];

/// A sender of writes to one repository.
pub struct Writer<'a> {
    /// A client whose token may write.
    pub client: Client,
    pub repo: &'a Repository,
    /// The least time between the account's last write and the next.
    pub interval: Duration,
}

impl Writer<'_> {
    /// Creates something at `path` within the repository. A refusal is returned as a reply.
    pub async fn post(&self, path: &str, fields: &Value) -> Result<Reply> {
        self.send(path, Request::json(&Method::POST, fields)).await
    }

    /// Changes something at `path` within the repository. A refusal is returned as a reply.
    pub async fn patch(&self, path: &str, fields: &Value) -> Result<Reply> {
        self.send(path, Request::json(&Method::PATCH, fields)).await
    }

    async fn send(&self, path: &str, request: Request<'_>) -> Result<Reply> {
        let sending = self.client.send_within(self.repo, path, request);
        let pace = &self.client.account.pace;
        let reply = pace.write(self.interval, sending).await??;
        if PASSING_FAULTS.contains(&reply.status) {
            return Err(Error::unavailable(reply.complaint()));
        }
        Ok(reply)
    }
}
