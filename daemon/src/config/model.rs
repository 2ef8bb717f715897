//! The `[model]` table.

use toml::de::DeValue;
use url::Url;

use super::{
    Secret,
    reader::{Fault, Set, Table, fault},
    values,
};
use crate::domain::policy::spend::{Budget, Prices, Tariff};

#[derive(Clone, Debug)]
pub struct Model {
    pub api: Api,
    /// Without `/v1`.
    pub url: Url,
    /// The first is the one that workers are told of.
    pub names: Vec<String>,
    pub key: Option<Secret>,
    pub tariff: Tariff,
    pub budget: Budget,
}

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
    Anthropic,
    OpenAi,
}

#[derive(Default)]
pub struct ModelKeys {
    present: bool,
    api: Option<Api>,
    url: Option<Set<Url>>,
    names: Option<Vec<String>>,
    key: Option<Secret>,
    per_run: Option<i64>,
    per_day: Option<i64>,
    repo_per_day: Option<i64>,
    fork_share: Option<f64>,
    cache_read_weight: Option<f64>,
    prices: Option<Prices>,
}

impl ModelKeys {
    /// With nothing `inherited`, this is the table at the top, whose daily caps are over all repositories.
    pub fn read(mut table: Table<'_>, inherited: Option<&Self>) -> Self {
        let none = Self::default();
        let above = inherited.unwrap_or(&none);
        let tokens = |value: &DeValue<'_>| values::number(value, 1..=1 << 50);
        let fraction = |value: &DeValue<'_>| values::decimal(value, 0.0..=1.0);
        let per_day = table.value("max_tokens_per_day", tokens);
        let url = table.get("url", |value| model_url(&values::text(value)?));
        let key = Secret::named(&mut table, "key");
        // A key is for the server that it was written beside.
        let same_server = url
            .as_ref()
            .zip(above.url.as_ref())
            .is_none_or(|(own, above)| own.value.origin() == above.value.origin());
        let keys = Self {
            present: table.is_present() || above.present,
            api: table.value("api", values::choice).or(above.api),
            url: url.or(above.url.clone()),
            names: table.value("name", names).or(above.names.clone()),
            key: key.or(above.key.clone().filter(|_| same_server)),
            per_run: table.value("max_tokens_per_run", tokens).or(above.per_run),
            per_day: inherited.map_or(per_day, |above| above.per_day),
            repo_per_day: inherited.and(per_day),
            fork_share: inherited.map_or_else(
                || table.value("fork_share", fraction),
                |above| above.fork_share,
            ),
            cache_read_weight: table
                .value("cache_read_weight", fraction)
                .or(above.cache_read_weight),
            prices: prices(table.table("prices")).or(above.prices),
        };
        table.finish();
        keys
    }

    pub fn resolve(self, repo: &Table<'_>) -> Option<Model> {
        if !self.present {
            return None;
        }
        for (key, is_set, example) in [
            ("api", self.api.is_some(), r#""anthropic" or "openai""#),
            (
                "url",
                self.url.is_some(),
                r#""https://api.anthropic.com", or your provider's"#,
            ),
            ("name", self.names.is_some(), "the model's name, in quotes"),
        ] {
            if !is_set {
                repo.missing(
                    &format!("model.{key}"),
                    &format!("Under [model], set {key} = {example}."),
                );
            }
        }
        let Set { value: url, place } = self.url?;
        if self.key.is_some() && !values::is_protected_url(&url) {
            repo.report(
                fault(
                    "would send the key in the clear",
                    "Use https, or a server on loopback.",
                )
                .at(&place),
            );
        }
        let per_day = self.per_day.unwrap_or(50_000_000);
        Some(Model {
            api: self.api?,
            url,
            names: self.names?,
            key: self.key,
            tariff: Tariff {
                cache_read_weight: self.cache_read_weight.unwrap_or(0.1),
                prices: self.prices,
            },
            budget: Budget {
                per_run: self.per_run.unwrap_or(5_000_000),
                per_day,
                repo_per_day: self.repo_per_day,
                forks_per_day: (per_day as f64 * self.fork_share.unwrap_or(0.2)) as i64,
            },
        })
    }
}

/// With or without `/v1`.
pub fn model_url(text: &str) -> Result<Url, Fault> {
    if ["/chat/completions", "/v1/messages", "/v1/responses"]
        .iter()
        .any(|call| text.trim().trim_end_matches('/').ends_with(call))
    {
        return Err(fault(
            "is the address of one call, not of the server",
            "End it at /v1.",
        ));
    }
    let url = Url::parse(text.trim().trim_end_matches('/').trim_end_matches("/v1"))
        .ok()
        .filter(|url| {
            ["http", "https"].contains(&url.scheme())
                && url.authority().find('@').is_none()
                && url.query().or(url.fragment()).is_none()
        });
    url.ok_or_else(|| {
        fault(
            "must be an http or https URL, with no user or query",
            r#"Write it like "https://api.anthropic.com"."#,
        )
    })
}

fn names(value: &DeValue<'_>) -> Result<Vec<String>, Fault> {
    let names = if value.is_array() {
        values::list(value, "", values::text)?
    } else {
        vec![values::text(value)?]
    };
    if names.is_empty() {
        Err(fault("is empty", "Name at least one model."))
    } else {
        Ok(names)
    }
}

fn prices(mut table: Table<'_>) -> Option<Prices> {
    let [input, cache_read, output] = ["input", "cache_read", "output"]
        .map(|key| table.value(key, |value| values::decimal(value, 0.0..=1e6)));
    table.finish();
    for (key, price) in [("input", input), ("output", output)] {
        if table.is_present() && price.is_none() {
            table.missing(
                &format!("model.prices.{key}"),
                "Give it in dollars for a million tokens.",
            );
        }
    }
    Some(Prices {
        input: input?,
        cache_read,
        output: output?,
    })
}
