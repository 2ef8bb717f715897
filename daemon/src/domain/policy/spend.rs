//! What model calls cost, and when a budget makes jobs wait.

use serde::{Deserialize, Serialize};

use crate::domain::job::origin::Origin;

/// What a write to the cache costs, as a multiple of the price of input, unless the config says.
const CACHE_WRITE_FACTOR: f64 = 1.25;
const CACHE_WRITE_1H_FACTOR: f64 = 2.0;

/// The tokens of one call, as the provider reports them. Writes to its cache count as input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Usage {
    pub input: u32,
    pub cache_read: u32,
    /// The part of `input` that was written to the cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write: u32,
    /// The part of `cache_write` that is kept for an hour.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_1h: u32,
    pub output: u32,
}

/// An amount that is added to a run's spend. It is negative where it takes back an estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub input: i64,
    pub cache_read: i64,
    pub output: i64,
    /// The weighted sum, which budgets count.
    pub tokens: i64,
    /// The cost. It is 0 if the config gives no prices.
    pub microdollars: i64,
}

/// How a model's usage is turned into spend.
#[derive(Clone, Copy, Debug)]
pub struct Tariff {
    /// How much a token from the cache counts, where any other token counts 1.
    pub cache_read_weight: f64,
    pub prices: Option<Prices>,
}

/// A model's prices, in dollars for a million tokens.
#[derive(Clone, Copy, Debug)]
pub struct Prices {
    pub input: f64,
    /// Without it, the price of input is multiplied by the tariff's `cache_read_weight`.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
    pub output: f64,
}

/// The caps that apply to one repository.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The caps on weighted tokens.
    pub tokens: Caps,
    pub microdollars: Caps,
}

/// The caps in one unit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Caps {
    pub per_run: Option<i64>,
    /// The daily cap for all repositories together.
    pub per_day: Option<i64>,
    /// The daily cap for this repository alone.
    pub repo_per_day: Option<i64>,
    /// The daily cap for all forks together.
    pub forks_per_day: Option<i64>,
}

/// A cap that has stopped a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Limit {
    /// The run has spent what this key of the config allows.
    Run(&'static str),
    /// A daily cap in dollars is reached. The message says which.
    Day(String),
}

/// What one repository's own jobs, or the jobs of its forks, have spent today.
#[derive(Clone)]
pub struct DaySpend {
    pub repo: String,
    pub fork: bool,
    pub spend: Spend,
}

impl Tariff {
    /// Returns what `usage` counts against the budgets, and what it costs.
    pub fn of(&self, usage: Usage) -> Spend {
        let input = f64::from(usage.input);
        let cache_read = f64::from(usage.cache_read);
        let output = f64::from(usage.output);

        let tokens = input + output + cache_read * self.cache_read_weight;
        let microdollars = self.prices.map_or(0.0, |prices| {
            let weighted_price = prices.input * self.cache_read_weight;
            let cache_price = prices.cache_read.unwrap_or(weighted_price);
            prices.of_input(usage) + cache_read * cache_price + output * prices.output
        });

        Spend {
            input: usage.input.into(),
            cache_read: usage.cache_read.into(),
            output: usage.output.into(),
            tokens: tokens.round() as i64,
            microdollars: microdollars.round() as i64,
        }
    }
}

impl Prices {
    /// Returns the microdollars for all of the input that was not read from the cache.
    fn of_input(&self, usage: Usage) -> f64 {
        let written = usage.cache_write.min(usage.input);
        let for_an_hour = usage.cache_write_1h.min(written);

        let write_price = self.cache_write.unwrap_or(self.input * CACHE_WRITE_FACTOR);
        let hour_price = self.cache_write_1h;
        let hour_price = hour_price.unwrap_or(self.input * CACHE_WRITE_1H_FACTOR);
        f64::from(usage.input - written) * self.input
            + f64::from(written - for_an_hour) * write_price
            + f64::from(for_an_hour) * hour_price
    }
}

impl Spend {
    /// Adds `other`, field by field. A field saturates and never overflows.
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, i64::saturating_add)
    }

    /// Subtracts `other`, field by field. A field may become negative.
    pub fn minus(self, other: Self) -> Self {
        self.combine(other, i64::saturating_sub)
    }

    fn combine(self, other: Self, operation: fn(i64, i64) -> i64) -> Self {
        Self {
            input: operation(self.input, other.input),
            cache_read: operation(self.cache_read, other.cache_read),
            output: operation(self.output, other.output),
            tokens: operation(self.tokens, other.tokens),
            microdollars: operation(self.microdollars, other.microdollars),
        }
    }
}

impl Budget {
    /// Returns a message if a daily cap keeps this job from starting a run.
    pub fn wait_reason(&self, origin: &Origin, today: &[DaySpend]) -> Option<String> {
        self.reached_caps(&origin.repo, origin.is_fork(), today)
            .next()
    }

    /// Returns the cap that a run has passed if it has `spent` this much.
    pub fn limit_of_a_run(&self, spent: Spend) -> Option<Limit> {
        let passes = |caps: Caps, spent: i64| caps.per_run.is_some_and(|cap| spent > cap);
        if passes(self.tokens, spent.tokens) {
            return Some(Limit::Run("max_tokens_per_run"));
        }
        passes(self.microdollars, spent.microdollars).then_some(Limit::Run("max_dollars_per_run"))
    }

    /// Returns a message for each daily cap that is reached, for a repository or for its forks.
    pub fn reached_caps(
        &self,
        repo: &str,
        fork: bool,
        today: &[DaySpend],
    ) -> impl Iterator<Item = String> + use<> {
        let in_tokens = self.tokens.reached(repo, fork, today, |it| it.tokens);
        let in_tokens = in_tokens.map(|(whose, cap)| is_spent(&whose, &format!("{cap} tokens")));
        in_tokens.chain(self.reached_dollar_caps(repo, fork, today))
    }

    /// Does what [`Self::reached_caps`] does, for the caps in dollars alone.
    pub fn reached_dollar_caps(
        &self,
        repo: &str,
        fork: bool,
        today: &[DaySpend],
    ) -> impl Iterator<Item = String> + use<> {
        let caps = self.microdollars;
        let reached = caps.reached(repo, fork, today, |it| it.microdollars);
        reached.map(|(whose, cap)| is_spent(&whose, &dollars(cap)))
    }
}

impl Caps {
    /// Returns whose daily caps are reached, and each cap. `amount` picks this unit from a spend.
    fn reached(
        &self,
        repo: &str,
        fork: bool,
        today: &[DaySpend],
        amount: fn(&Spend) -> i64,
    ) -> std::vec::IntoIter<(String, i64)> {
        let mut reached = Vec::new();
        let mut check = |cap: Option<i64>, whose: &str, counts: &dyn Fn(&DaySpend) -> bool| {
            let counted = today.iter().filter(|part| counts(part));
            let spent = counted.map(|part| amount(&part.spend));
            if let Some(cap) = cap
                && spent.sum::<i64>() >= cap
            {
                reached.push((whose.to_owned(), cap));
            }
        };

        check(self.per_day, "the", &|_| true);
        let is_its_own = |part: &DaySpend| part.repo.eq_ignore_ascii_case(repo);
        check(self.repo_per_day, &format!("{repo}'s"), &is_its_own);
        let of_forks = self.forks_per_day.filter(|_| fork);
        check(of_forks, "the forks'", &|part| part.fork);
        reached.into_iter()
    }
}

/// Returns an amount of microdollars as people write it.
pub fn dollars(microdollars: i64) -> String {
    let decimals = if microdollars % 10_000 == 0 { 2 } else { 4 };
    format!("${:.decimals$}", microdollars as f64 / 1e6)
}

fn is_spent(whose: &str, cap: &str) -> String {
    format!("{whose} {cap} for today are spent. Runs start again at midnight UTC")
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
