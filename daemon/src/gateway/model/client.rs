//! Joins a configured model to its API and its provider.

use std::sync::Arc;

use anyhow::Result;

use super::{
    api::{self, Api},
    provider::{Addressed, Provider, Standing, Trial},
};
use crate::{
    config::{self, Model, OpenAiApi},
    domain::sandbox::Harness,
};

/// Responses refuses a lower limit on the output.
pub const FEWEST_OUTPUT_TOKENS: u32 = 16;

/// The daemon's client for one configured model. All the runs of a repository share it.
pub struct ModelClient {
    pub standing: Arc<Standing>,
    pub(super) config: Model,
    pub(super) api: &'static dyn Api,
    /// The path that the configured agent calls.
    usual_path: &'static str,
}

/// The models of one config, each with its first name. Those on one server share a provider.
#[derive(Default)]
pub struct Providers(Vec<(String, Arc<Standing>)>);

impl Providers {
    /// Makes a client. It reads no key and opens no connection before the first call.
    pub fn client(&mut self, config: Model, harness: Harness) -> Arc<ModelClient> {
        let usual_path = match (config.api, config.openai_api, harness) {
            (config::Api::Anthropic, ..) => api::MESSAGES_PATH,
            (_, OpenAiApi::Responses, _) | (.., Harness::Codex) => api::RESPONSES_PATH,
            (_, OpenAiApi::Chat, _) => api::CHAT_PATH,
        };
        Arc::new(ModelClient {
            standing: self.standing_of(&config),
            api: api::for_config(config.api),
            usual_path,
            config,
        })
    }

    /// Returns the standing of each model once.
    pub fn standings(&self) -> impl Iterator<Item = &Arc<Standing>> {
        self.0.iter().map(|(_, standing)| standing)
    }

    fn standing_of(&mut self, config: &Model) -> Arc<Standing> {
        let name = &config.names[0];
        let mut provider = None;
        for (other, standing) in &self.0 {
            if standing.provider.server == config.server {
                if other == name {
                    return standing.clone();
                }
                provider = Some(standing.provider.clone());
            }
        }

        let provider = provider.unwrap_or_else(|| Provider::new(config.server.clone()));
        let standing = Standing::new(provider);
        self.0.push((name.clone(), standing.clone()));
        standing
    }
}

impl ModelClient {
    /// Returns the host and the port of the model's server.
    pub fn provider_host(&self) -> &str {
        self.config.server.url.authority()
    }

    /// Makes one tiny call to the first of the model's names. It is a real call, and costs money.
    pub async fn try_out(&self) -> Result<Trial> {
        let request = self.tiny_call(FEWEST_OUTPUT_TOKENS)?;
        Ok(self.standing.provider.try_out(&request).await)
    }

    /// Returns a greeting to the model. Nothing in it is of a worker's choosing.
    pub(super) fn tiny_call(&self, max_output: u32) -> Result<Addressed> {
        let Model {
            api, server, names, ..
        } = &self.config;
        let name = api::as_the_provider_knows_it(&names[0]);
        let call = self.api.tiny_call(self.usual_path, name, max_output);
        Addressed::new(server, *api, &call)
    }
}
