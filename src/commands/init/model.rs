//! Chooses the model and its provider.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use cordon_daemon::{
    admin::Harness,
    config::{Api, Preset},
};

use super::{
    ask::{Asker, Question},
    existing::Existing,
    model_server::{self, Server, has_the_usual_key, setting},
    provider::Provider,
    secret::Vault,
};

const APIS: [Api; 2] = [Api::Anthropic, Api::OpenAi];
/// How many of a server's models are offered as choices.
const MAX_OFFERED: usize = 12;

const NAME: Question = Question {
    text: "The model's name",
    flag: "--model",
};

/// The flags that choose the model.
#[derive(clap::Args)]
#[group(id = "model_flags")]
pub struct Args {
    /// The model's name, as its server knows it
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Who serves the model [default: the maker of its API]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    provider: Option<Provider>,
    /// The API that the model's server speaks [default: one that suits the agent, and the key in
    /// your environment]
    #[arg(long, value_name = "API", value_parser = ["anthropic", "openai"])]
    model_api: Option<String>,
    #[command(flatten)]
    server: model_server::Args,
}

impl Args {
    /// Returns the API that the flags call for, or else one whose key is in the environment.
    pub fn api(&self) -> Option<Api> {
        let named = self.model_api.as_ref().and_then(|api| api.parse().ok());
        named.or_else(|| match self.provider.map(|it| it.facts().apis) {
            Some([only]) => Some(*only),
            Some(_) => None,
            None => APIS.into_iter().find(|api| has_the_usual_key(*api)),
        })
    }

    fn is_empty(&self) -> bool {
        self.model.is_none() && !self.names_a_server()
    }

    fn names_a_server(&self) -> bool {
        self.provider.is_some() || self.model_api.is_some() || !self.server.is_empty()
    }
}

/// The model that the operator has chosen.
pub struct Model {
    /// The lines that set the model's keys, apart from those that the repository inherits.
    pub keys: Vec<String>,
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

    let provider = choose_provider(&args, harness, ask)?;
    let api = choose_api(&args, provider, harness, ask)?;
    let mut server = Server::choose(&args.server, provider, api, ask, vault)?;

    let mut name = args.model;
    if name.is_none() && ask.is_interactive() {
        name = pick_model(server.list_models(api, ask).await?, ask)?;
    }
    let name = ask.text(NAME, name, None)?;

    let (address, login) = server.lines(api, vault)?;
    let api = vec![setting("api", &api.to_string())];
    let name = vec![setting("name", &name)];
    Ok(Some(Model {
        keys: [api, address, name, login].concat(),
    }))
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

fn suits(provider: Provider, harness: Harness) -> bool {
    let spoken = spoken_by(harness);
    let has_an_api = provider.facts().apis.iter().any(|api| spoken.contains(api));
    has_an_api && (harness != Harness::Codex || provider.may_serve_codex())
}

/// Returns `None` for a server that is known only by its API and its address.
fn choose_provider(args: &Args, harness: Harness, ask: &Asker) -> Result<Option<Provider>> {
    if let Some(named) = args.provider {
        ensure!(
            suits(named, harness),
            "{} does not serve the API that {harness} speaks\n\
             Choose another --provider, or another --harness.",
            named.facts().title
        );
        return Ok(Some(named));
    }

    let has_a_key = spoken_by(harness).into_iter().any(has_the_usual_key);
    if args.names_a_server() || has_a_key || !ask.is_interactive() {
        return Ok(None);
    }
    let offered = Provider::value_variants().iter().copied();
    let offered = offered.filter(|provider| suits(*provider, harness));
    let mut choices: Vec<_> = offered
        .map(|provider| (provider.facts().title.into(), Some(provider)))
        .collect();
    choices.push(("Another server".into(), None));
    ask.choose("Who serves the model?", choices)
}

fn choose_api(
    args: &Args,
    provider: Option<Provider>,
    harness: Harness,
    ask: &Asker,
) -> Result<Api> {
    let served = provider.map_or(&APIS[..], |provider| provider.facts().apis);
    let mut possible = spoken_by(harness);
    possible.retain(|api| served.contains(api));
    if let Some(api) = args.api()
        && possible.contains(&api)
    {
        return Ok(api);
    }

    ensure!(
        args.model_api.is_none(),
        "{harness} does not speak that --model-api, or the provider does not serve it\n\
         Leave out --model-api, or choose another --harness."
    );
    // Most models of these providers are served only in OpenAI's form.
    let name = args.model.as_deref().unwrap_or_default().to_lowercase();
    if provider.is_some() && !name.contains("claude") {
        possible.reverse();
    }
    let choices = possible.into_iter().map(|api| (api.to_string(), api));
    ask.choose("Which API does the model speak?", choices.collect())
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
