//! Reads the keys of `[model]` that say what a model costs, and how much may be spent on it.

use toml::de::DeValue;

use super::{error::Fault, reader::Table, values};
use crate::domain::policy::spend::{Budget, Caps, Prices};

const MICRODOLLARS: f64 = 1e6;

/// The budget's keys, before the defaults are applied.
#[derive(Clone, Copy, Default)]
pub(super) struct BudgetKeys {
    tokens: Caps,
    microdollars: Caps,
    fork_share: Option<f64>,
}

impl BudgetKeys {
    /// Reads a repository's keys over the `inherited` ones. With nothing inherited, reads the
    /// table at the top, whose daily limits are for all repositories together.
    pub(super) fn read(table: &mut Table<'_>, inherited: Option<&Self>) -> Self {
        let mut caps = |per_run, per_day, parse: Parse, inherited: Option<Caps>| {
            let per_run = table.value(per_run, parse);
            let per_day = table.value(per_day, parse);
            match inherited {
                None => Caps {
                    per_run,
                    per_day,
                    ..Caps::default()
                },
                // A repository cannot override the daily limit, and can only add one of its own.
                Some(inherited) => Caps {
                    per_run: per_run.or(inherited.per_run),
                    repo_per_day: per_day.or(inherited.repo_per_day),
                    ..inherited
                },
            }
        };

        let above = inherited.map(|it| it.tokens);
        let tokens = caps("max_tokens_per_run", "max_tokens_per_day", tokens, above);
        let above = inherited.map(|it| it.microdollars);
        let microdollars = caps("max_dollars_per_run", "max_dollars_per_day", dollars, above);
        Self {
            tokens,
            microdollars,
            fork_share: match inherited {
                Some(inherited) => inherited.fork_share,
                None => table.value("fork_share", fraction),
            },
        }
    }

    /// Applies the defaults.
    pub(super) fn resolve(self) -> Budget {
        let fork_share = self.fork_share.unwrap_or(0.2);
        let with_forks = |caps: Caps| Caps {
            forks_per_day: caps.per_day.map(|cap| (cap as f64 * fork_share) as i64),
            ..caps
        };
        Budget {
            tokens: with_forks(Caps {
                per_run: self.tokens.per_run.or(Some(5_000_000)),
                per_day: self.tokens.per_day.or(Some(50_000_000)),
                ..self.tokens
            }),
            microdollars: with_forks(self.microdollars),
        }
    }
}

/// Reads the table `prices`.
pub(super) fn read_prices(mut table: Table<'_>) -> Option<Prices> {
    if !table.is_present() {
        return None;
    }

    let input = table.value("input", price);
    let cache_read = table.value("cache_read", price);
    let cache_write = table.value("cache_write", price);
    let cache_write_1h = table.value("cache_write_1h", price);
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
        cache_write,
        cache_write_1h,
        output: output?,
    })
}

type Parse = fn(&DeValue<'_>) -> Result<i64, Fault>;

fn tokens(value: &DeValue<'_>) -> Result<i64, Fault> {
    values::number(value, 1..=1 << 50)
}

/// Parses an amount of dollars, and returns it in microdollars.
fn dollars(value: &DeValue<'_>) -> Result<i64, Fault> {
    let dollars = values::decimal(value, 0.001..=1e9)?;
    Ok((dollars * MICRODOLLARS).round() as i64)
}

/// Parses a number from 0 to 1.
pub(super) fn fraction(value: &DeValue<'_>) -> Result<f64, Fault> {
    values::decimal(value, 0.0..=1.0)
}

fn price(value: &DeValue<'_>) -> Result<f64, Fault> {
    values::decimal(value, 0.0..=1e6)
}
