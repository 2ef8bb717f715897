//! Reads the `[model]` table, which says which model workers use and how much they may spend.

use std::time::Duration;

use toml::de::DeValue;

use super::{
    error::Fault,
    model_address::{Api, Provider},
    model_budget::{BudgetKeys, fraction, read_prices},
    model_server::{ModelServer, ServerKeys},
    reader::Table,
    values,
};
use crate::domain::policy::spend::{Budget, Caps, Prices, Tariff};

/// The model that a repository's workers reach through the gateway.
#[derive(Clone, Debug)]
pub struct Model {
    /// The API that the model's server speaks.
    pub api: Api,
    /// Where the model is served, and how the daemon logs in there.
    pub server: ModelServer,
    /// The models that workers may ask for. There is at least one, and workers are told the first.
    pub names: Vec<String>,
    /// Which of OpenAI's two APIs an agent uses, if it speaks both.
    pub openai_api: OpenAiApi,
    /// The size of the model's context, which presets are told.
    pub context_tokens: Option<u32>,
    /// The most that the model writes in one reply, which presets are told.
    pub output_tokens: Option<u32>,
    /// How long one call may wait for an overloaded server.
    pub overload_wait: Duration,
    /// How tokens count toward the budget, and what they cost.
    pub tariff: Tariff,
    /// The most that may be spent in a run and in a day.
    pub budget: Budget,
}

/// One of the two APIs that `api = "openai"` stands for.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum OpenAiApi {
    /// The newer API, which Codex always uses.
    Responses,
    /// Chat Completions, which nearly every server has.
    Chat,
}

/// The keys of `[model]` or `[repo.model]`, before the defaults are applied.
#[derive(Clone, Default)]
pub(super) struct ModelKeys {
    /// Whether the file has either of the two tables.
    is_present: bool,
    api: Option<Api>,
    server: ServerKeys,
    names: Option<Vec<String>>,
    traits: Traits,
    openai_api: Option<OpenAiApi>,
    overload_wait: Option<Duration>,
    budget: BudgetKeys,
    cache_read_weight: Option<f64>,
}

/// The keys that describe one model, and say nothing about another.
#[derive(Clone, Copy, Default)]
struct Traits {
    prices: Option<Prices>,
    context_tokens: Option<u32>,
    output_tokens: Option<u32>,
}

impl ModelKeys {
    /// Reads a repository's table over the `inherited` one. With nothing inherited, reads the
    /// table at the top.
    pub(super) fn read(mut table: Table<'_>, inherited: Option<&Self>) -> Self {
        let budget = BudgetKeys::read(&mut table, inherited.map(|it| &it.budget));
        let nothing = Self::default();
        let inherited = inherited.unwrap_or(&nothing);

        let server = ServerKeys::read(&mut table, &inherited.server);
        let api = table.value("api", values::choice);
        let names = table.value("name", names);
        let openai_api = table.value("openai_api", values::choice);
        let overload_wait = table.value("overload_wait", |value| {
            values::duration(value, Duration::ZERO)
        });
        let cache_read_weight = table.value("cache_read_weight", fraction);
        let context_tokens = table.value("context_tokens", size_in_tokens);
        let output_tokens = table.value("output_tokens", size_in_tokens);
        let prices = read_prices(table.table("prices"));
        table.report_unknown_keys();

        let above = match names.as_ref().zip(inherited.names.as_ref()) {
            Some((own, above)) if own[0] != above[0] => Traits::default(),
            _ => inherited.traits,
        };
        Self {
            is_present: table.is_present() || inherited.is_present,
            api: api.or(inherited.api),
            server,
            names: names.or(inherited.names.clone()),
            traits: Traits {
                prices: prices.or(above.prices),
                context_tokens: context_tokens.or(above.context_tokens),
                output_tokens: output_tokens.or(above.output_tokens),
            },
            openai_api: openai_api.or(inherited.openai_api),
            overload_wait: overload_wait.or(inherited.overload_wait),
            budget,
            cache_read_weight: cache_read_weight.or(inherited.cache_read_weight),
        }
    }

    /// Applies the defaults. Returns `None` if the repository has no model, and also, after a
    /// report, if the table named `section` lacks a required key.
    pub(super) fn resolve(self, repo: &Table<'_>, section: &str) -> Option<Model> {
        if !self.is_present {
            return None;
        }
        let report = |key: &str, what_to_set: &str| {
            let remedy = format!("Under [{section}], set {what_to_set}.");
            repo.report_missing(&format!("{section}.{key}"), &remedy);
        };

        if self.api.is_none() {
            report("api", r#"api = "anthropic" or "openai""#);
        }
        let server = self.server.resolve(repo, section, self.api);
        if self.names.is_none() {
            report("name", "`name` to the model's name, in quotes");
        }

        let budget = self.budget.resolve();
        let has_bad_prices = ["prices.input", "prices.output"].map(|it| repo.has_refused(it));
        if budget.microdollars != Caps::default()
            && self.traits.prices.is_none()
            && !has_bad_prices.contains(&true)
        {
            let names = self.names.iter().flatten();
            let name = names.map(String::as_str).next().unwrap_or("this model");
            report(
                "prices",
                &format!("`prices` for {name}, since a limit in dollars needs them"),
            );
        }

        let (server, names) = server.zip(self.names)?;
        let usual = usual_openai_api(&server, &names[0]);
        Some(Model {
            api: self.api?,
            names,
            openai_api: self.openai_api.unwrap_or(usual),
            server,
            context_tokens: self.traits.context_tokens,
            output_tokens: self.traits.output_tokens,
            overload_wait: self.overload_wait.unwrap_or(Duration::from_mins(1)),
            tariff: Tariff {
                cache_read_weight: self.cache_read_weight.unwrap_or(0.1),
                prices: self.traits.prices,
            },
            budget,
        })
    }
}

/// OpenAI's newer models take tools only through Responses. Many other servers have only Chat.
fn usual_openai_api(server: &ModelServer, name: &str) -> OpenAiApi {
    let host = server.url.host_str().unwrap_or_default();
    let takes_responses = match server.provider {
        Provider::Direct => host == "api.openai.com" || host.ends_with(".api.openai.com"),
        Provider::Azure => true,
        Provider::Bedrock | Provider::Vertex => name.contains("gpt-") && !name.contains("gpt-oss"),
    };
    if takes_responses {
        OpenAiApi::Responses
    } else {
        OpenAiApi::Chat
    }
}

/// Parses one name, or a list of names.
fn names(value: &DeValue<'_>) -> Result<Vec<String>, Fault> {
    if !value.is_array() {
        return Ok(vec![values::text(value)?]);
    }

    let names = values::list(value, r#"["MODEL"]"#, values::text)?;
    if names.is_empty() {
        return Err(Fault::new("is empty", "Name at least one model."));
    }
    Ok(names)
}

fn size_in_tokens(value: &DeValue<'_>) -> Result<u32, Fault> {
    values::number(value, 256..=100_000_000)
}
