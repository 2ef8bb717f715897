//! The model, and its key.

use std::env;

use anyhow::{Context, Result, ensure};
use cordon_daemon::{
    admin::{self, Harness},
    config::{self, Api, Preset},
};
use url::Url;

use super::{
    ask::{Asker, warn},
    secret::{Source, Vault},
};
use crate::output;

const KEY: &str = "model-key";
const SERVER: (&str, &str) = ("The model's server", "--model-url");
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
pub async fn choose(
    args: Args,
    harness: Harness,
    ask: &Asker,
    vault: &mut Vault,
) -> Result<Option<Model>> {
    let preset = Preset::of(harness);
    let is_asked_for = [
        &args.model,
        &args.model_api,
        &args.model_url,
        &args.model_key_env,
        &args.model_key_file,
    ]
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
    let (mut url, mut key) = server(&args, api, ask, vault)?;
    let mut offered = Vec::new();
    while args.model.is_none() && ask.is_interactive() {
        match admin::offered_models(api, &url, key.as_ref().map(Source::read).transpose()?).await {
            Ok(names) => offered.extend(
                names
                    .into_iter()
                    .take(MAX_OFFERED)
                    .map(|name| (name.clone(), Some(name))),
            ),
            Err(error) => {
                warn(&error.context(format!("cannot list the models of {url}")))?;
                if ask.confirm("Give the server and the key again?", true)? {
                    url = ask.text(SERVER, None, Some(url.into()), read_url)?;
                    key = typed_key(&url, ask)?;
                    continue;
                }
            }
        }
        break;
    }
    offered.push(("Another".into(), args.model));
    let name = ask.text(
        ("The model's name", "--model"),
        ask.choose("Which model?", offered)?,
        None,
        |name| Ok(name.to_owned()),
    )?;
    let key = key.map(|source| vault.refer(KEY, &source)).transpose()?;
    Ok(Some(Model {
        api,
        url: url.as_str().trim_end_matches('/').into(),
        name,
        key,
    }))
}

/// A key in the environment is only for the server that it was set for.
fn server(args: &Args, api: Api, ask: &Asker, vault: &Vault) -> Result<(Url, Option<Source>)> {
    let usual = env::var(format!("{}_BASE_URL", api.to_string().to_uppercase()))
        .ok()
        .filter(|url| !url.is_empty());
    let usual = usual.unwrap_or(format!("https://api.{api}.com"));
    let named_key = Source::of_flags(args.model_key_env.clone(), args.model_key_file.clone())?;
    let (url, key) = match (&args.model_url, named_key, usual_key(api)) {
        (None, None, Some(found)) => (read_url(&usual).context("the model's server")?, Some(found)),
        (named, key, _) => (ask.text(SERVER, named.clone(), Some(usual), read_url)?, key),
    };
    let key = match (key, vault.earlier(KEY)) {
        (Some(source), _) => {
            source.read()?;
            output::line(format!("The key for {url} is in {}.", source.place()))?;
            Some(source)
        }
        _ if !ask.is_interactive() => {
            let remedy = format!(
                "Set {}, or pass --model-key-env or --model-key-file.",
                key_variable(api)
            );
            ensure!(args.model_url.is_some(), "no model key was found\n{remedy}");
            None
        }
        (_, Some(kept))
            if ask.confirm(&format!("Use the key in {} there?", kept.place()), true)? =>
        {
            Some(kept)
        }
        _ => typed_key(&url, ask)?,
    };
    Ok((url, key))
}

fn typed_key(url: &Url, ask: &Asker) -> Result<Option<Source>> {
    Ok(ask
        .secret(&format!(
            "Paste the key for {}, if it needs one",
            url.authority()
        ))?
        .map(Source::Typed))
}

fn read_url(text: &str) -> Result<Url> {
    Ok(config::model_url(text)?)
}

fn usual_key(api: Api) -> Option<Source> {
    Source::in_environment(&[&key_variable(api)])
}

fn key_variable(api: Api) -> String {
    format!("{}_API_KEY", api.to_string().to_uppercase())
}
