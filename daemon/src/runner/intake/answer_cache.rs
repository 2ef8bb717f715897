//! Spares the forge a question about an issue or a pull request that has not changed.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::domain::facts::Issue;

/// How long an issue must stay unchanged before an answer about it is kept.
/// Its `updated_at` has only whole seconds, and what changed it can show late.
const SETTLING_TIME: Duration = Duration::from_secs(120);

/// One answer for each issue or pull request, which holds until that changes.
pub struct AnswerCache<T>(HashMap<u64, Entry<T>>);

struct Entry<T> {
    updated_at: Option<Timestamp>,
    /// When this `updated_at` was first seen.
    since: Instant,
    answer: Option<T>,
}

impl<T> Default for AnswerCache<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone> AnswerCache<T> {
    /// Returns the kept answer, unless the issue has changed. Call this before
    /// [`AnswerCache::keep`].
    pub fn get(&mut self, issue: &Issue) -> Option<T> {
        let fresh = || Entry {
            updated_at: issue.updated_at,
            since: Instant::now(),
            answer: None,
        };
        let entry = self.0.entry(issue.number).or_insert_with(fresh);

        let may_have_changed = issue.updated_at.is_none() || entry.updated_at != issue.updated_at;
        if may_have_changed {
            *entry = fresh();
        }
        entry.answer.clone()
    }

    /// Keeps an answer, if the issue has been unchanged for long enough.
    pub fn keep(&mut self, issue: &Issue, answer: &T) {
        if let Some(entry) = self.0.get_mut(&issue.number)
            && entry.since.elapsed() > SETTLING_TIME
        {
            entry.answer = Some(answer.clone());
        }
    }

    /// Forgets each issue that the forge no longer lists.
    pub fn retain(&mut self, is_listed: impl Fn(u64) -> bool) {
        self.0.retain(|number, _| is_listed(*number));
    }
}
