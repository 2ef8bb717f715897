//! Spares the forge a question about an issue or a pull request that has not changed.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::domain::facts::Issue;

/// How long an issue must stay unchanged before an answer about it is kept.
/// Its `updated_at` has only whole seconds, and what changed it can show late.
const SETTLING_TIME: Duration = Duration::from_secs(120);
/// An answer that is kept for a while lasts a quarter of the time that its issue has been
/// unchanged, and at most this long.
const LONGEST_WHILE: Duration = Duration::from_mins(15);

/// One answer for each issue or pull request, which holds until that changes.
pub struct AnswerCache<T>(HashMap<u64, Entry<T>>);

struct Entry<T> {
    updated_at: Option<Timestamp>,
    /// When this `updated_at` was first seen.
    since: Instant,
    answer: Option<T>,
    expires_at: Option<Instant>,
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
            expires_at: None,
        };
        let entry = self.0.entry(issue.number).or_insert_with(fresh);

        let may_have_changed = issue.updated_at.is_none() || entry.updated_at != issue.updated_at;
        if may_have_changed {
            *entry = fresh();
        }
        let has_expired = entry.expires_at.is_some_and(|at| at <= Instant::now());
        entry.answer.clone().filter(|_| !has_expired)
    }

    /// Returns true if [`AnswerCache::get`] has been asked about this number.
    pub fn has_seen(&self, number: u64) -> bool {
        self.0.contains_key(&number)
    }

    /// Keeps an answer, if the issue has been unchanged for long enough.
    pub fn keep(&mut self, issue: &Issue, answer: &T) {
        if let Some(entry) = self.0.get_mut(&issue.number)
            && entry.since.elapsed() > SETTLING_TIME
        {
            entry.answer = Some(answer.clone());
        }
    }

    /// Does what [`AnswerCache::keep`] does, for an answer that can change unseen.
    pub fn keep_for_a_while(&mut self, issue: &Issue, answer: &T) {
        self.keep(issue, answer);
        if let Some(entry) = self.0.get_mut(&issue.number) {
            let lasts = LONGEST_WHILE.min(entry.since.elapsed() / 4);
            entry.expires_at = Some(Instant::now() + lasts);
        }
    }

    /// Ends each answer that was kept only for a while.
    pub fn expire(&mut self) {
        for entry in self.0.values_mut() {
            entry.expires_at = entry.expires_at.map(|_| Instant::now());
        }
    }

    /// Forgets each issue that the forge no longer lists.
    pub fn retain(&mut self, is_listed: impl Fn(u64) -> bool) {
        self.0.retain(|number, _| is_listed(*number));
    }
}
