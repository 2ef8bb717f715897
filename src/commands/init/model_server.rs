//! Chooses the model's server and its key.

use std::env;

use anyhow::{Context, Result, ensure};
use cordon_daemon::{
    admin,
    config::{self, Api},
};
use toml::Value;
use url::Url;

use super::{
    ask::{Asker, Question, warn},
    provider::{Place, Provider},
    secret::{Source, Vault},
};
use crate::output;

/// The name under which the vault stores the key.
const KEY_FILE: &str = "model-key";

const SERVER: Question = Question {
    text: "The model's server",
    flag: "--model-url",
};
const REGION: Question = Question {
    text: "The cloud's region",
    flag: "--model-region",
};
const PROJECT: Question = Question {
    text: "The Google Cloud project's id",
    flag: "--model-project",
};

/// The flags that choose the model's server.
#[derive(clap::Args)]
#[group(id = "model_server")]
pub struct Args {
    /// The address of the model's server [default: the provider's, or else ANTHROPIC_BASE_URL or
    /// OPENAI_BASE_URL, or else Anthropic's or OpenAI's own server]
    #[arg(long, value_name = "URL")]
    model_url: Option<String>,
    /// The region at Bedrock or Vertex [default: AWS_REGION or us-east-1, and global at Vertex]
    #[arg(long, value_name = "REGION")]
    model_region: Option<String>,
    /// The project at Vertex [default: GOOGLE_CLOUD_PROJECT]
    #[arg(long, value_name = "ID")]
    model_project: Option<String>,
    /// The name of the environment variable that holds the model's key [default: the provider's
    /// usual one, such as ANTHROPIC_API_KEY, unless you name the server]
    #[arg(long, value_name = "NAME", conflicts_with = "model_key_file")]
    model_key_env: Option<String>,
    /// The file that holds the model's key
    #[arg(long, value_name = "FILE")]
    model_key_file: Option<String>,
}

impl Args {
    /// Returns true if no flag says anything about the server.
    pub fn is_empty(&self) -> bool {
        let flags = [
            &self.model_url,
            &self.model_region,
            &self.model_project,
            &self.model_key_env,
            &self.model_key_file,
        ];
        flags.iter().all(|flag| flag.is_none())
    }

    fn key(&self) -> Result<Option<Source>> {
        Source::from_flags(self.model_key_env.clone(), self.model_key_file.clone())
    }
}

/// A model's server, with its key if it needs one.
pub struct Server {
    /// Absent if the provider and its region give the address.
    url: Option<Url>,
    place: Place,
    /// The lines of the config that only this provider has.
    settings: Vec<String>,
    key: Option<Source>,
}

impl Server {
    /// Settles the server of `provider`. Without one, any server that speaks `api` will do.
    pub fn choose(
        args: &Args,
        provider: Option<Provider>,
        api: Api,
        ask: &Asker,
        vault: &Vault,
    ) -> Result<Self> {
        let facts = provider.map(Provider::facts);
        let place = facts.as_ref().map_or(Place::Maker, |facts| facts.place);
        let mut server = Self {
            url: None,
            place,
            settings: cloud_settings(args, provider, ask)?,
            key: args.key()?,
        };

        let given = args.model_url.clone();
        let is_named = given.is_some();
        let variable = facts.and_then(|facts| facts.key_variable);
        let variable = variable.map_or_else(|| key_variable(api), String::from);
        // The usual key is meant for the usual server, so it is never sent to one that was named.
        let takes_the_usual_key = match place {
            Place::Maker | Place::Hosted(_) => !is_named,
            Place::Own(_) | Place::Cloud(_) => provider != Some(Provider::Vertex),
        };
        let usual_key = Source::in_environment(&[&variable]);
        let usual_key = usual_key.filter(|_| takes_the_usual_key && server.key.is_none());

        server.url = match place {
            Place::Maker if usual_key.is_some() => {
                Some(parse_url(&usual_url(api)).context("the model's server")?)
            }
            Place::Maker => Some(ask.parsed(SERVER, given, Some(usual_url(api)), parse_url)?),
            Place::Own(usual) => Some(ask.parsed(SERVER, given, Some(usual.into()), parse_url)?),
            Place::Hosted(root) => Some(config::base_url(given.as_deref().unwrap_or(root))?),
            Place::Cloud(_) if is_named || provider == Some(Provider::Azure) => {
                Some(ask.parsed(SERVER, given, None, parse_url)?)
            }
            Place::Cloud(_) => None,
        };
        server.key = server.key.or(usual_key);

        if let Some(source) = &server.key {
            source.read()?;
            let name = server.name();
            output::line(format!("The key for {name} is in {}.", source.place()))?;
        } else if ask.is_interactive() {
            server.key = server.ask_for_key(ask, vault)?;
        } else {
            // A server that the operator has named may need no key.
            let needs_a_key = matches!(place, Place::Maker | Place::Hosted(_)) && !is_named;
            ensure!(
                !needs_a_key,
                "no model key was found\nSet {variable}, or pass --model-key-env or \
                 --model-key-file."
            );
        }
        Ok(server)
    }

    /// Returns the lines of `[model]` that say where the server is, and those for its key.
    pub fn lines(&self, api: Api, vault: &mut Vault) -> Result<(Vec<String>, Vec<String>)> {
        let mut address = self.settings.clone();
        if let Some(url) = &self.url {
            let key = match self.place {
                Place::Hosted(_) => "base_url",
                Place::Maker | Place::Own(_) | Place::Cloud(_) => "url",
            };
            address.push(setting(key, url.as_str().trim_end_matches('/')));
        }

        let mut login = Vec::new();
        if let Some(source) = &self.key {
            let reference = vault.reference(KEY_FILE, source)?;
            login.push(format!("key = {reference}   # never enters a sandbox"));
            if api == Api::Anthropic && self.wants_a_bearer() {
                login.push(setting("auth", "bearer"));
            }
        }
        Ok((address, login))
    }

    /// Returns the models that the server offers. The clouds have no such list.
    ///
    /// If the server does not answer, a person can correct it, or go on with an empty list.
    pub async fn list_models(&mut self, api: Api, ask: &Asker) -> Result<Vec<String>> {
        let api = if self.wants_a_bearer() {
            Api::OpenAi
        } else {
            api
        };
        loop {
            let (url, root) = match (&self.url, self.place) {
                (None, _) | (_, Place::Cloud(_)) => return Ok(Vec::new()),
                (Some(url), Place::Hosted(_)) => (url, ""),
                (Some(url), Place::Maker | Place::Own(_)) => (url, "/v1"),
            };
            let root = format!("{}{root}", url.as_str().trim_end_matches('/'));
            let key = self.key.as_ref().map(Source::read).transpose()?;
            let error = match admin::offered_models(api, &root, key).await {
                Ok(names) => return Ok(names),
                Err(error) => error,
            };

            warn(&error.context(format!("cannot list the models of {url}")))?;
            if !ask.confirm("Give the server and the key again?", true)? {
                return Ok(Vec::new());
            }
            if !matches!(self.place, Place::Hosted(_)) {
                self.url = Some(ask.parsed(SERVER, None, Some(url.to_string()), parse_url)?);
            }
            self.key = self.ask_to_paste_key(ask)?;
        }
    }

    fn wants_a_bearer(&self) -> bool {
        matches!(self.place, Place::Hosted(_) | Place::Own(_))
    }

    fn name(&self) -> String {
        match (&self.url, self.place) {
            (None, Place::Cloud(name)) => name.into(),
            (url, _) => url.iter().map(Url::to_string).collect(),
        }
    }

    /// Offers the key that an earlier `init` has stored, and otherwise asks for a key.
    fn ask_for_key(&self, ask: &Asker, vault: &Vault) -> Result<Option<Source>> {
        if let Some(stored) = vault.stored_earlier(KEY_FILE) {
            let question = format!("Use the key in {} there?", stored.place());
            if ask.confirm(&question, true)? {
                return Ok(Some(stored));
            }
        }
        self.ask_to_paste_key(ask)
    }

    fn ask_to_paste_key(&self, ask: &Asker) -> Result<Option<Source>> {
        let host = self.url.as_ref().map(Url::authority).unwrap_or_default();
        let question = match self.place {
            Place::Cloud(_) => "Paste an API key, or nothing for this host's own identity".into(),
            _ => format!("Paste the key for {host}, if it needs one"),
        };
        Ok(ask.secret(&question)?.map(Source::Typed))
    }
}

/// Returns the lines that name a cloud, and the place within it.
fn cloud_settings(args: &Args, provider: Option<Provider>, ask: &Asker) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    if let Some(Place::Cloud(name)) = provider.map(|provider| provider.facts().place) {
        lines.push(setting("provider", name));
    }

    let usual_region = match provider {
        Some(Provider::Bedrock) => Some(env::var("AWS_REGION").unwrap_or("us-east-1".into())),
        Some(Provider::Vertex) => Some("global".into()),
        _ => None,
    };
    let region = args.model_region.clone();
    if usual_region.is_some() {
        lines.push(setting("region", &ask.text(REGION, region, usual_region)?));
    } else {
        ensure!(
            region.is_none(),
            "--model-region is for Bedrock and Vertex\nAdd --provider, or leave it out."
        );
    }

    let project = args.model_project.clone();
    if provider == Some(Provider::Vertex) {
        let usual = env::var("GOOGLE_CLOUD_PROJECT").ok();
        lines.push(setting("project", &ask.text(PROJECT, project, usual)?));
    } else {
        ensure!(
            project.is_none(),
            "--model-project is for Vertex\nAdd --provider vertex, or leave it out."
        );
    }
    Ok(lines)
}

/// Returns a line of the config.
pub fn setting(key: &str, value: &str) -> String {
    format!("{key} = {}", Value::from(value))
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

/// Returns true if the environment has a key for the server of the API's maker.
pub fn has_the_usual_key(api: Api) -> bool {
    Source::in_environment(&[&key_variable(api)]).is_some()
}

fn key_variable(api: Api) -> String {
    format!("{}_API_KEY", api.to_string().to_uppercase())
}
