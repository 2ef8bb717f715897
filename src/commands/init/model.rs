//! Chooses the model, its server and its key.

use std::env;

use anyhow::{Context, Result, ensure};
use cordon_daemon::{
    admin::{self, Harness},
    config::{self, Api, Preset},
};
use toml::Value;
use url::Url;

use super::{
    ask::{Asker, Question, warn},
    existing::Existing,
    secret::{Source, Vault},
};
use crate::output;

/// The name under which the vault stores the key.
const KEY_FILE: &str = "model-key";
const APIS: [Api; 2] = [Api::Anthropic, Api::OpenAi];
/// How many of a server's models are offered as choices.
const MAX_OFFERED: usize = 12;

const SERVER: Question = Question {
    text: "The model's server",
    flag: "--model-url",
};
const NAME: Question = Question {
    text: "The model's name",
    flag: "--model",
};

/// The flags that choose the model.
#[derive(clap::Args)]
#[group(id = "provider")]
pub struct Args {
    /// The model's name, as its server knows it
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The API that the model's server speaks [default: one that suits the agent, and the key in
    /// your environment]
    #[arg(long, value_name = "API", value_parser = ["anthropic", "openai"])]
    model_api: Option<String>,
    /// The address of the model's server [default: ANTHROPIC_BASE_URL or OPENAI_BASE_URL, or else
    /// Anthropic's or OpenAI's own server]
    #[arg(long, value_name = "URL")]
    model_url: Option<String>,
    /// The name of the environment variable that holds the model's key [default: ANTHROPIC_API_KEY
    /// or OPENAI_API_KEY, unless you name the server]
    #[arg(long, value_name = "NAME", conflicts_with = "model_key_file")]
    model_key_env: Option<String>,
    /// The file that holds the model's key
    #[arg(long, value_name = "FILE")]
    model_key_file: Option<String>,
}

impl Args {
    /// Returns the API that `--model-api` names, or else one whose key is in the environment.
    pub fn api(&self) -> Option<Api> {
        let named = self.model_api.as_ref().and_then(|api| api.parse().ok());
        named.or_else(|| APIS.into_iter().find(|api| usual_key(*api).is_some()))
    }

    fn is_empty(&self) -> bool {
        self.model.is_none() && !self.names_a_server()
    }

    fn names_a_server(&self) -> bool {
        self.model_api.is_some()
            || self.model_url.is_some()
            || self.model_key_env.is_some()
            || self.model_key_file.is_some()
    }
}

/// The model that the operator has chosen.
pub struct Model {
    /// The lines that set the model's keys, apart from those that the repository inherits.
    pub keys: Vec<String>,
}

/// A model's server, with its key if it needs one.
struct Server {
    url: Url,
    key: Option<Source>,
}

/// Settles the model. Returns `None` for a custom worker that calls no model.
pub async fn choose(
    args: Args,
    harness: Harness,
    existing: Option<&Existing>,
    ask: &Asker,
    vault: &mut Vault,
) -> Result<Option<Model>> {
    if let Some(existing) = existing
        && let Some(model) = reuse(&args, harness, existing, ask)?
    {
        return Ok(Some(model));
    }

    let may_need_no_model = Preset::of(harness).is_none() && args.is_empty();
    if may_need_no_model && !ask.confirm("Does the worker call a model?", false)? {
        return Ok(None);
    }

    let api = choose_api(&args, harness, ask)?;
    let mut server = choose_server(&args, api, ask, vault)?;

    let mut name = args.model;
    if name.is_none() && ask.is_interactive() {
        let offered = list_models(api, &mut server, ask).await?;
        name = pick_model(offered, ask)?;
    }
    let name = ask.text(NAME, name, None)?;

    let url = server.url.as_str().trim_end_matches('/');
    let mut keys = vec![
        format!("api = \"{api}\""),
        format!("url = {}", Value::from(url)),
        format!("name = {}", Value::from(name)),
    ];
    if let Some(source) = &server.key {
        let reference = vault.reference(KEY_FILE, source)?;
        keys.push(format!("key = {reference}   # never enters a sandbox"));
    }
    Ok(Some(Model { keys }))
}

/// Returns the config's own model, if the agent can speak to it and the operator wants no other.
///
/// `--model` alone picks another model on the same server.
fn reuse(args: &Args, harness: Harness, existing: &Existing, ask: &Asker) -> Result<Option<Model>> {
    let Some((api, mut keys)) = existing.model() else {
        return Ok(None);
    };
    if args.names_a_server() || !spoken_by(harness).contains(&api) {
        return Ok(None);
    }

    if let Some(name) = &args.model {
        keys.insert("name".into(), name.trim().into());
    } else if !ask.confirm("Use the same model?", true)? {
        return Ok(None);
    }
    let keys = keys.iter().map(|(key, value)| format!("{key} = {value}"));
    Ok(Some(Model {
        keys: keys.collect(),
    }))
}

fn spoken_by(harness: Harness) -> Vec<Api> {
    Preset::of(harness).map_or(APIS.into(), |preset| preset.apis)
}

fn choose_api(args: &Args, harness: Harness, ask: &Asker) -> Result<Api> {
    let spoken = spoken_by(harness);
    if let Some(api) = args.api()
        && spoken.contains(&api)
    {
        return Ok(api);
    }

    ensure!(
        args.model_api.is_none(),
        "{harness} does not speak that --model-api\n\
         Leave out --model-api, or choose another --harness."
    );
    let choices = spoken.into_iter().map(|api| (api.to_string(), api));
    ask.choose("Which API does the model speak?", choices.collect())
}

fn choose_server(args: &Args, api: Api, ask: &Asker, vault: &Vault) -> Result<Server> {
    let mut key = Source::from_flags(args.model_key_env.clone(), args.model_key_file.clone())?;

    // The usual key is meant for the usual server, so it is never sent to one that was named.
    let nothing_is_named = args.model_url.is_none() && key.is_none();
    let url = if nothing_is_named && let Some(found) = usual_key(api) {
        key = Some(found);
        parse_url(&usual_url(api)).context("the model's server")?
    } else {
        let given = args.model_url.clone();
        ask.parsed(SERVER, given, Some(usual_url(api)), parse_url)?
    };

    if let Some(source) = &key {
        source.read()?;
        output::line(format!("The key for {url} is in {}.", source.place()))?;
    } else if ask.is_interactive() {
        key = ask_for_key(&url, ask, vault)?;
    } else {
        // A server that the operator has named may need no key.
        ensure!(
            args.model_url.is_some(),
            "no model key was found\nSet {}, or pass --model-key-env or --model-key-file.",
            key_variable(api)
        );
    }
    Ok(Server { url, key })
}

/// Offers the key that an earlier `init` has stored, and otherwise asks for a key.
fn ask_for_key(url: &Url, ask: &Asker, vault: &Vault) -> Result<Option<Source>> {
    if let Some(stored) = vault.stored_earlier(KEY_FILE) {
        let question = format!("Use the key in {} there?", stored.place());
        if ask.confirm(&question, true)? {
            return Ok(Some(stored));
        }
    }
    ask_to_paste_key(url, ask)
}

fn ask_to_paste_key(url: &Url, ask: &Asker) -> Result<Option<Source>> {
    let question = format!("Paste the key for {}, if it needs one", url.authority());
    Ok(ask.secret(&question)?.map(Source::Typed))
}

/// Returns the models that the server offers.
///
/// If the server does not answer, a person can correct `server`, or go on with an empty list.
async fn list_models(api: Api, server: &mut Server, ask: &Asker) -> Result<Vec<String>> {
    loop {
        let key = server.key.as_ref().map(Source::read).transpose()?;
        let error = match admin::offered_models(api, &server.url, key).await {
            Ok(names) => return Ok(names),
            Err(error) => error,
        };

        warn(&error.context(format!("cannot list the models of {}", server.url)))?;
        if !ask.confirm("Give the server and the key again?", true)? {
            return Ok(Vec::new());
        }
        server.url = ask.parsed(SERVER, None, Some(server.url.to_string()), parse_url)?;
        server.key = ask_to_paste_key(&server.url, ask)?;
    }
}

/// Returns the model that a person picks, or `None` if they want one that is not listed.
fn pick_model(offered: Vec<String>, ask: &Asker) -> Result<Option<String>> {
    let mut choices: Vec<_> = offered
        .into_iter()
        .take(MAX_OFFERED)
        .map(|name| (name.clone(), Some(name)))
        .collect();
    choices.push(("Another".into(), None));
    ask.choose("Which model?", choices)
}

fn parse_url(text: &str) -> Result<Url> {
    Ok(config::model_url(text)?)
}

/// Returns the server in the API's usual variable, or else the server of the API's maker.
fn usual_url(api: Api) -> String {
    let variable = format!("{}_BASE_URL", api.to_string().to_uppercase());
    match env::var(variable) {
        Ok(url) if !url.is_empty() => url,
        _ => format!("https://api.{api}.com"),
    }
}

fn usual_key(api: Api) -> Option<Source> {
    Source::in_environment(&[&key_variable(api)])
}

fn key_variable(api: Api) -> String {
    format!("{}_API_KEY", api.to_string().to_uppercase())
}
