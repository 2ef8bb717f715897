//! A forge's reply to one request, and the errors that a reply turns into.

use std::fmt::Display;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{conventions::Conventions, json::items};
use crate::{
    domain::text::shorten::shorten,
    forge::error::{Error, Result},
};

/// A reply whose body has been read whole.
#[derive(Clone)]
pub struct Reply {
    /// The conventions of the forge that sent the reply.
    pub forge: &'static Conventions,
    /// The request's method and path, for messages.
    pub asked: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// Parses the reply to a read. A status other than success is [`Error::Unusable`].
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(Error::Unusable(self.complaint()));
        }

        serde_json::from_slice(&self.body).map_err(|error| {
            if error.is_data() {
                return self.unexpected(error);
            }
            let kind = self.header("content-type").unwrap_or("no content type");
            self.unexpected(format!("it is not JSON ({kind}): {error}"))
        })
    }

    /// Returns the error for a reply that reports success, but does not hold what was asked for.
    pub fn unexpected(&self, fault: impl Display) -> Error {
        let forge = self.forge.name;
        let fault = shorten(&fault.to_string(), 200);

        Error::unavailable(format!(
            "cannot read {forge}'s reply to {}: {fault}. Check `api_url`",
            self.asked
        ))
    }

    /// Parses the reply to a write. A status other than success is [`Error::Refused`].
    pub fn accepted<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(Error::Refused(self.complaint()));
        }
        self.json()
    }

    /// Returns whether the forge says that the thing does not exist, or no longer does.
    pub fn is_missing(&self) -> bool {
        matches!(self.status, StatusCode::NOT_FOUND | StatusCode::GONE)
    }

    /// Returns a header's value, if the reply has the header and its value is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Returns where a redirect leads. `asked` is the address that the request went to.
    pub fn redirect_target(&self, asked: &Url) -> Option<Url> {
        if !self.status.is_redirection() {
            return None;
        }
        asked.join(self.header("location")?).ok()
    }

    /// Describes a failure for the operator: the status, and then the forge's own words.
    pub fn complaint(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let mut parts = vec![format!("{} answered {}", self.forge.name, self.status)];

        if let Some(message) = body["message"].as_str() {
            parts.push(message.into());
        }

        // `errors` may be absent, a list of objects or a list of strings.
        for error in items(&body["errors"]) {
            match error.as_str().or(error["message"].as_str()) {
                Some(message) => parts.push(message.into()),
                None => parts.push(error.to_string()),
            }
        }

        if self.status == StatusCode::FORBIDDEN
            && let Some(header) = self.forge.needed_permissions_header
            && let Some(needed) = self.header(header)
        {
            parts.push(format!("the token needs {needed}"));
        }

        shorten(&parts.join(": "), 500)
    }
}
