//! What model calls cost, and when a budget makes jobs wait.

use serde::{Deserialize, Serialize};

use crate::domain::job::origin::Origin;

/// The tokens of one call, as the provider reports them. Writes to its cache count as input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Usage {
    pub input: u32,
    pub cache_read: u32,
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
    pub output: f64,
}

/// The caps on weighted tokens that apply to one repository.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub per_run: i64,
    /// The daily cap for all repositories together.
    pub per_day: i64,
    /// The daily cap for this repository alone.
    pub repo_per_day: Option<i64>,
    /// The daily cap for all forks together.
    pub forks_per_day: i64,
}

/// What one repository's own jobs, or the jobs of its forks, have spent today.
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
            input * prices.input + cache_read * cache_price + output * prices.output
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

    /// Returns a message for each daily cap that is reached, for a repository or for its forks.
    pub fn reached_caps(
        &self,
        repo: &str,
        fork: bool,
        today: &[DaySpend],
    ) -> impl Iterator<Item = String> + use<> {
        let spent_by_all = total_tokens(today, |_| true);
        let spent_by_repo = total_tokens(today, |part| part.repo.eq_ignore_ascii_case(repo));
        let spent_by_forks = total_tokens(today, |part| part.fork);

        let mut messages = Vec::new();
        if spent_by_all >= self.per_day {
            messages.push(cap_is_reached("the", self.per_day));
        }
        if let Some(cap) = self.repo_per_day
            && spent_by_repo >= cap
        {
            messages.push(cap_is_reached(&format!("{repo}'s"), cap));
        }
        if fork && spent_by_forks >= self.forks_per_day {
            messages.push(cap_is_reached("the forks'", self.forks_per_day));
        }
        messages.into_iter()
    }
}

fn total_tokens(today: &[DaySpend], counts: impl Fn(&DaySpend) -> bool) -> i64 {
    let counted = today.iter().filter(|part| counts(part));
    counted.map(|part| part.spend.tokens).sum()
}

fn cap_is_reached(whose: &str, cap: i64) -> String {
    format!("{whose} {cap} tokens for today are spent. Runs start again at midnight UTC")
}
