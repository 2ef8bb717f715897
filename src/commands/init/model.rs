//! The model, and its key.

use std::env;

use anyhow::{Context, Result, ensure};
use cordon_daemon::{
    admin::{self, Harness},
    config::{self, Api, Preset},
};

use super::{
    ask::Asker,
    secret::{Source, Vault},
};
use crate::output;

const KEY: &str = "model-key";
const APIS: [Api; 2] = [Api::Anthropic, Api::OpenAi];
const MAX_OFFERED: usize = 12;

#[derive(clap::Args)]
#[group(id = "provider")]
pub struct Args {
    /// Its name
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// What its server speaks [default: by the agent, and the key that is in the environment]
    #[arg(long, value_name = "API", value_parser = ["anthropic", "openai"])]
    model_api: Option<String>,
    /// Its server [default: ANTHROPIC_BASE_URL or OPENAI_BASE_URL, else the maker's]
    #[arg(long, value_name = "URL")]
    model_url: Option<String>,
    /// The variable that holds the key [default: ANTHROPIC_API_KEY or OPENAI_API_KEY, unless you name the server]
    #[arg(long, value_name = "NAME", conflicts_with = "model_key_file")]
    model_key_env: Option<String>,
    /// The file that holds the key
    #[arg(long, value_name = "FILE")]
    model_key_file: Option<String>,
}

pub struct Model {
    pub api: Api,
    pub url: String,
    pub name: String,
    /// As the config has it.
    pub key: Option<String>,
}

impl Args {
    /// The one that is named, or whose key is in the environment.
    pub fn api(&self) -> Option<Api> {
        let named = self.model_api.as_ref().and_then(|api| api.parse().ok());
        named.or(APIS.into_iter().find(|api| usual_key(*api).is_some()))
    }
}

/// `None` for a custom worker that calls no model.
pub async fn choose(args: Args, harness: Harness, ask: &Asker, vault: &mut Vault) -> Result<Option<Model>> {
    let preset = Preset::of(harness);
    let is_asked_for =
        [&args.model, &args.model_api, &args.model_url, &args.model_key_env, &args.model_key_file]
            .iter()
            .any(|flag| flag.is_some());
    if preset.is_none() && !is_asked_for && !ask.confirm("Does it call a model?", false)? {
        return Ok(None);
    }
    let apis = preset.map_or(APIS.into(), |preset| preset.apis);
    let api = match args.api().filter(|api| apis.contains(api)) {
        Some(api) => api,
        None => {
            ensure!(
                args.model_api.is_none(),
                "{harness} does not speak that --model-api\nLeave it out, or choose another --harness."
            );
            ask.choose(
                "Which API does the model speak?",
                apis.into_iter().map(|api| (api.to_string(), api)).collect(),
            )?
        }
    };
    let usual_url =
        env::var(format!("{}_BASE_URL", api.to_string().to_uppercase())).ok().filter(|url| !url.is_empty());
    let is_named = args.model_url.is_some();
    let url = config::model_url(&args.model_url.or(usual_url).unwrap_or(format!("https://api.{api}.com")))
        .context("the model's URL")?;

    // A key is for the server that it was set for.
    let key = match Source::of_flags(args.model_key_env, args.model_key_file)?
        .or(usual_key(api).filter(|_| !is_named))
    {
        Some(source) => {
            output::line(format!("The key for {url} is in {}.", source.place()))?;
            Some(source)
        }
        None if !ask.is_interactive => {
            ensure!(
                is_named,
                "no model key was found\nSet {}, or pass --model-key-env or --model-key-file.",
                key_variable(api)
            );
            None
        }
        None => match vault.earlier(KEY) {
            Some(kept) if ask.confirm(&format!("Use the key in {} for {url}?", kept.place()), true)? => {
                Some(kept)
            }
            _ => ask.secret(&format!("Paste the key for {url}, if it needs one"))?.map(Source::Typed),
        },
    };

    let mut offered = Vec::new();
    if args.model.is_none() && ask.is_interactive {
        match admin::offered_models(api, &url, key.as_ref().map(Source::read).transpose()?).await {
            Ok(names) => {
                offered.extend(names.into_iter().take(MAX_OFFERED).map(|name| (name.clone(), Some(name))))
            }
            Err(error) => output::line(format!("! Cannot list its models: {error:#}"))?,
        }
    }
    offered.push(("Another".into(), args.model));
    let name =
        ask.text(("The model's name", "--model"), ask.choose("Which model?", offered)?, None, |name| {
            Ok(name.to_owned())
        })?;
    let key = key.map(|source| vault.refer(KEY, &source)).transpose()?;
    Ok(Some(Model { api, url: url.as_str().trim_end_matches('/').into(), name, key }))
}

fn usual_key(api: Api) -> Option<Source> {
    Source::in_environment(&[&key_variable(api)])
}

fn key_variable(api: Api) -> String {
    format!("{}_API_KEY", api.to_string().to_uppercase())
}
