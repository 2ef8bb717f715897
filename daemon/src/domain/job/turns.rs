//! Whose turn it is.

use std::collections::HashMap;

use super::Job;

/// Shares the worker slots between repositories.
#[derive(Default)]
pub struct Turns {
    last: HashMap<String, u64>,
    count: u64,
}

impl Turns {
    /// Picks the repository that holds the fewest slots, then the one that was served longest ago.
    pub fn next<'a>(
        &mut self,
        ready: &'a [Job],
        slots_held: impl Fn(&str) -> usize,
    ) -> Option<&'a Job> {
        let job = ready.iter().min_by_key(|job| {
            let repo = &job.origin.repo;
            (slots_held(repo), self.last.get(repo).copied(), job.id)
        })?;
        self.count += 1;
        self.last.insert(job.origin.repo.clone(), self.count);
        Some(job)
    }
}
