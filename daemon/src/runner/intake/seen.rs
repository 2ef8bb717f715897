//! Spares the forge a question about an issue or a pull request that has not changed.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::domain::facts::Issue;

/// `updated_at` has whole seconds, and what changed it can show late. So an answer is believed only after this long.
const SETTLING: Duration = Duration::from_secs(120);

pub struct Sightings<T>(HashMap<u64, Seen<T>>);

struct Seen<T> {
    updated_at: Option<Timestamp>,
    since: Instant,
    answer: Option<T>,
}

impl<T> Default for Sightings<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone> Sightings<T> {
    pub fn recall(&mut self, issue: &Issue) -> Option<T> {
        let fresh = || Seen {
            updated_at: issue.updated_at,
            since: Instant::now(),
            answer: None,
        };
        let seen = self.0.entry(issue.number).or_insert_with(fresh);
        if seen.updated_at != issue.updated_at || issue.updated_at.is_none() {
            *seen = fresh();
        }
        seen.answer.clone()
    }

    pub fn note(&mut self, issue: &Issue, answer: &T) {
        if let Some(seen) = self
            .0
            .get_mut(&issue.number)
            .filter(|seen| seen.since.elapsed() > SETTLING)
        {
            seen.answer = Some(answer.clone());
        }
    }

    pub fn retain(&mut self, is_listed: impl Fn(u64) -> bool) {
        self.0.retain(|number, _| is_listed(*number));
    }
}
