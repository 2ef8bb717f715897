//! Decides which repository's job gets the next free slot.

use std::collections::HashMap;

use super::record::Job;

/// Shares the worker slots fairly between repositories.
#[derive(Default)]
pub struct Turns {
    /// The number of each repository's latest turn.
    latest_turn: HashMap<String, u64>,
    turns_given: u64,
}

impl Turns {
    /// Picks the next of the `ready` jobs, and counts that as a turn for its repository.
    ///
    /// The repository that holds the fewest slots goes first, and then the one whose turn was
    /// longest ago. Within a repository, the oldest job goes first.
    pub fn next<'a>(
        &mut self,
        ready: &'a [Job],
        slots_held: impl Fn(&str) -> usize,
    ) -> Option<&'a Job> {
        let job = ready.iter().min_by_key(|job| {
            let repo = &job.origin.repo;
            let latest_turn = self.latest_turn.get(repo).copied();
            (slots_held(repo), latest_turn, job.id)
        })?;

        self.turns_given += 1;
        let repo = job.origin.repo.clone();
        self.latest_turn.insert(repo, self.turns_given);
        Some(job)
    }
}
