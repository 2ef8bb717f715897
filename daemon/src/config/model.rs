//! Reads the `[model]` table, which says which model workers use and how much they may spend.

use toml::de::DeValue;
use url::Url;

use super::{
    error::Fault,
    reader::{Located, Table},
    secret::{Format, Secret},
    values,
};
use crate::domain::policy::spend::{Budget, Prices, Tariff};

/// The paths of single calls, which people paste in place of the server's address.
const CALL_PATHS: [&str; 3] = ["/chat/completions", "/v1/messages", "/v1/responses"];

/// The model that a repository's workers reach through the gateway.
#[derive(Clone, Debug)]
pub struct Model {
    /// The API that the model's server speaks.
    pub api: Api,
    /// The address of the server, without `/v1`.
    pub url: Url,
    /// The models that workers may ask for. There is at least one, and workers are told the first.
    pub names: Vec<String>,
    /// The provider's API key, which the gateway adds to each call. A server may need none.
    pub key: Option<Secret>,
    /// How tokens count toward the budget, and what they cost.
    pub tariff: Tariff,
    /// The most tokens that may be spent in a run and in a day.
    pub budget: Budget,
}

/// The form of the requests and replies that a model's server understands.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Api {
    /// Anthropic's Messages API.
    Anthropic,
    /// OpenAI's Responses and Chat Completions APIs, which many other servers also speak.
    OpenAi,
}

/// The keys of `[model]` or `[repo.model]`, before the defaults are applied.
#[derive(Clone, Default)]
pub(super) struct ModelKeys {
    /// Whether the file has either of the two tables.
    is_present: bool,
    api: Option<Api>,
    url: Option<Located<Url>>,
    names: Option<Vec<String>>,
    key: Option<Secret>,
    per_run: Option<i64>,
    daily: DailyKeys,
    cache_read_weight: Option<f64>,
    prices: Option<Prices>,
}

/// The daily limits. A repository cannot override them, and can only add a limit of its own.
#[derive(Clone, Copy, Default)]
struct DailyKeys {
    all_repos: Option<i64>,
    this_repo: Option<i64>,
    fork_share: Option<f64>,
}

impl ModelKeys {
    /// Reads a repository's table over the `inherited` one. With nothing inherited, reads the
    /// table at the top, whose daily limit is for all repositories together.
    pub(super) fn read(mut table: Table<'_>, inherited: Option<&Self>) -> Self {
        let per_day = table.value("max_tokens_per_day", tokens);
        let url = table.located("url", |value| model_url(&values::text(value)?));
        let key = Secret::read(&mut table, "key", Format::Token);
        let api = table.value("api", values::choice);
        let names = table.value("name", names);
        let per_run = table.value("max_tokens_per_run", tokens);
        let daily = match inherited {
            None => DailyKeys {
                all_repos: per_day,
                this_repo: None,
                fork_share: table.value("fork_share", fraction),
            },
            Some(inherited) => DailyKeys {
                this_repo: per_day.or(inherited.daily.this_repo),
                ..inherited.daily
            },
        };
        let cache_read_weight = table.value("cache_read_weight", fraction);
        let prices = read_prices(table.table("prices"));
        table.report_unknown_keys();

        let nothing = Self::default();
        let inherited = inherited.unwrap_or(&nothing);
        let key = key.or(inherited.key_for(url.as_ref()));
        Self {
            is_present: table.is_present() || inherited.is_present,
            api: api.or(inherited.api),
            url: url.or(inherited.url.clone()),
            names: names.or(inherited.names.clone()),
            key,
            per_run: per_run.or(inherited.per_run),
            daily,
            cache_read_weight: cache_read_weight.or(inherited.cache_read_weight),
            prices: prices.or(inherited.prices),
        }
    }

    /// Applies the defaults. Returns `None` if the repository has no model, and also, after a
    /// report, if the table named `section` lacks a required key.
    pub(super) fn resolve(self, repo: &Table<'_>, section: &str) -> Option<Model> {
        if !self.is_present {
            return None;
        }
        self.report_missing_keys(repo, section);

        let url = self.url?;
        if self.key.is_some() && !values::is_protected_url(&url.value) {
            let fault = Fault::new(
                "would send the key in the clear",
                "Use an https address, or a server on loopback.",
            );
            repo.report(fault.at(&url.place));
        }

        let per_day = self.daily.all_repos.unwrap_or(50_000_000);
        let fork_share = self.daily.fork_share.unwrap_or(0.2);
        Some(Model {
            api: self.api?,
            url: url.value,
            names: self.names?,
            key: self.key,
            tariff: Tariff {
                cache_read_weight: self.cache_read_weight.unwrap_or(0.1),
                prices: self.prices,
            },
            budget: Budget {
                per_run: self.per_run.unwrap_or(5_000_000),
                per_day,
                repo_per_day: self.daily.this_repo,
                forks_per_day: (per_day as f64 * fork_share) as i64,
            },
        })
    }

    /// Returns the key that a table with this `url` inherits. A key is only for the server that
    /// it was written beside.
    fn key_for(&self, url: Option<&Located<Url>>) -> Option<Secret> {
        if let Some(other) = url
            && let Some(own) = &self.url
            && other.value.origin() != own.value.origin()
        {
            return None;
        }
        self.key.clone()
    }

    fn report_missing_keys(&self, repo: &Table<'_>, section: &str) {
        let report = |key: &str, what_to_set: &str| {
            let remedy = format!("Under [{section}], set {what_to_set}.");
            repo.report_missing(&format!("{section}.{key}"), &remedy);
        };

        if self.api.is_none() {
            report("api", r#"api = "anthropic" or "openai""#);
        }
        if self.url.is_none() {
            let url = r#"`url` to your provider's address, such as "https://api.anthropic.com""#;
            report("url", url);
        }
        if self.names.is_none() {
            report("name", "`name` to the model's name, in quotes");
        }
    }
}

/// Parses the address of a model's server, and drops `/v1` from its end if it is there.
pub fn model_url(text: &str) -> Result<Url, Fault> {
    let text = text.trim().trim_end_matches('/');
    if CALL_PATHS.iter().any(|call| text.ends_with(call)) {
        return Err(Fault::new(
            "is the address of one call, not of the server",
            "End it at /v1.",
        ));
    }

    match Url::parse(text.trim_end_matches("/v1")) {
        Ok(url) if is_plain_web_url(&url) => Ok(url),
        _ => Err(Fault::new(
            "must be an http or https URL, with no user or query",
            r#"Write it like "https://api.anthropic.com"."#,
        )),
    }
}

fn is_plain_web_url(url: &Url) -> bool {
    let is_web = matches!(url.scheme(), "http" | "https");
    let has_user = url.authority().contains('@');
    let has_suffix = url.query().is_some() || url.fragment().is_some();

    is_web && !has_user && !has_suffix
}

fn read_prices(mut table: Table<'_>) -> Option<Prices> {
    if !table.is_present() {
        return None;
    }

    let input = table.value("input", price);
    let cache_read = table.value("cache_read", price);
    let output = table.value("output", price);
    table.report_unknown_keys();

    let remedy = "Add this price, in dollars for a million tokens.";
    if input.is_none() {
        table.report_missing("model.prices.input", remedy);
    }
    if output.is_none() {
        table.report_missing("model.prices.output", remedy);
    }

    Some(Prices {
        input: input?,
        cache_read,
        output: output?,
    })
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

fn tokens(value: &DeValue<'_>) -> Result<i64, Fault> {
    values::number(value, 1..=1 << 50)
}

fn fraction(value: &DeValue<'_>) -> Result<f64, Fault> {
    values::decimal(value, 0.0..=1.0)
}

fn price(value: &DeValue<'_>) -> Result<f64, Fault> {
    values::decimal(value, 0.0..=1e6)
}
