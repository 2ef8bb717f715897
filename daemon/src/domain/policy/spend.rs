//! What model calls cost, and when that holds the queue.

use serde::Serialize;

use crate::domain::job::Origin;

/// Tokens, as the provider reports them. Writes to its cache count as input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Usage {
    pub input: u32,
    pub cache_read: u32,
    pub output: u32,
}

/// An amount that is added to a run's spend. It is negative where it takes back an estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spend {
    pub input: i64,
    pub cache_read: i64,
    pub output: i64,
    /// The weighted sum, which budgets count.
    pub tokens: i64,
    pub microdollars: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Tariff {
    pub cache_read_weight: f64,
    pub prices: Option<Prices>,
}

/// In dollars for a million tokens.
#[derive(Clone, Copy, Debug)]
pub struct Prices {
    pub input: f64,
    pub cache_read: Option<f64>,
    pub output: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub per_run: i64,
    /// Over all repositories.
    pub per_day: i64,
    pub repo_per_day: Option<i64>,
    /// Over all forks.
    pub forks_per_day: i64,
}

/// What one repository's own jobs, or its forks', have spent today.
pub struct DaySpend {
    pub repo: String,
    pub fork: bool,
    pub spend: Spend,
}

impl Tariff {
    pub fn of(&self, usage: Usage) -> Spend {
        let [input, cache_read, output] =
            [usage.input, usage.cache_read, usage.output].map(f64::from);
        let price = |prices: Prices| {
            let cached = prices
                .cache_read
                .unwrap_or(prices.input * self.cache_read_weight);
            input * prices.input + cache_read * cached + output * prices.output
        };
        Spend {
            input: usage.input.into(),
            cache_read: usage.cache_read.into(),
            output: usage.output.into(),
            tokens: (input + output + cache_read * self.cache_read_weight).round() as i64,
            microdollars: self.prices.map_or(0.0, price).round() as i64,
        }
    }
}

impl Spend {
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, i64::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.combine(other, i64::saturating_sub)
    }

    fn combine(self, other: Self, each: fn(i64, i64) -> i64) -> Self {
        Self {
            input: each(self.input, other.input),
            cache_read: each(self.cache_read, other.cache_read),
            output: each(self.output, other.output),
            tokens: each(self.tokens, other.tokens),
            microdollars: each(self.microdollars, other.microdollars),
        }
    }
}

impl Budget {
    /// Why this job may not start a run today.
    pub fn hold(&self, origin: &Origin, today: &[DaySpend]) -> Option<String> {
        self.spent(&origin.repo, origin.is_fork(), today).next()
    }

    /// Each daily cap that has been reached, of those that apply to a repository or to its forks.
    pub fn spent(
        &self,
        repo: &str,
        fork: bool,
        today: &[DaySpend],
    ) -> impl Iterator<Item = String> + use<> {
        let spent = |counts: &dyn Fn(&&DaySpend) -> bool| {
            today
                .iter()
                .filter(counts)
                .map(|part| part.spend.tokens)
                .sum::<i64>()
        };
        let caps = [
            ("the".into(), Some(self.per_day), spent(&|_| true)),
            (
                format!("{repo}'s"),
                self.repo_per_day,
                spent(&|part| part.repo.eq_ignore_ascii_case(repo)),
            ),
            (
                "the forks'".into(),
                fork.then_some(self.forks_per_day),
                spent(&|part| part.fork),
            ),
        ];
        caps.into_iter().filter_map(|(whose, cap, spent)| {
            let cap = cap.filter(|cap| spent >= *cap)?;
            Some(format!(
                "{whose} {cap} tokens for today are spent. Runs start again at midnight UTC"
            ))
        })
    }
}
