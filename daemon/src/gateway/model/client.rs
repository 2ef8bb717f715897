//! Joins a configured model to its API and its provider.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;

use super::{
    api::{self, Api},
    provider::{self, Provider},
};
use crate::{config::Model, os::outbound};

/// The daemon's client for one configured model. All the runs of a repository share it, and so
/// share its connections.
pub struct ModelClient {
    pub(super) config: Model,
    pub(super) api: &'static dyn Api,
    pub(super) provider: Box<dyn Provider>,
    /// Follows no redirect, so the key goes only to the address that the provider chose.
    pub(super) http: outbound::Client<Full<Bytes>>,
}

impl ModelClient {
    /// Makes a client. It reads no key and opens no connection before the first call.
    pub fn new(config: Model) -> Arc<Self> {
        Arc::new(Self {
            api: api::for_config(config.api),
            provider: provider::for_config(&config),
            http: outbound::client(),
            config,
        })
    }
}
