//! Says what keeps a queued job from starting, apart from the lack of a free slot.

use crate::{
    domain::{
        job::{Origin, Wait},
        policy::spend::DaySpend,
    },
    runner::shared::{Shared, disk},
    store::{self, Pauses},
};

/// What the store says about the queue as a whole. One reading serves any number of jobs.
pub struct QueueLimits {
    pauses: Pauses,
    spent_today: Vec<DaySpend>,
}

impl QueueLimits {
    /// Reads the pauses and today's spend.
    pub async fn read(shared: &Shared) -> store::Result<Self> {
        Ok(Self {
            pauses: shared.store.pauses().await?,
            spent_today: shared.store.spend_today().await?,
        })
    }

    /// Returns a message if a queued job with this origin may not start now.
    pub fn wait_reason(&self, shared: &Shared, origin: &Origin) -> Option<String> {
        let name = &origin.repo;
        let Some(repo) = shared.config.repo(name) else {
            return Some(format!("{name} is no longer in the config"));
        };

        if shared.stop.is_set() {
            return Some("all is stopped, until `cordon resume`".into());
        }
        if self.pauses.whole_queue() {
            return Some("the queue is paused".into());
        }
        if self.pauses.has(name) {
            return Some(format!("{name} is paused"));
        }

        if repo.health().polled_at.is_none() {
            return Some("the repository is being checked".into());
        }
        if let Some(blocker) = repo.health().blocker.clone() {
            return Some(blocker);
        }
        // A run holds its slot while it waits for the forge, so all such repositories share one.
        if let Some(silence) = repo.silence().filter(|_| a_silent_repo_has_a_slot(shared)) {
            return Some(silence);
        }
        if let Some(too_full) = disk::too_full_to_start(shared) {
            return Some(too_full);
        }
        if let Some(cause) = repo.provider_block(origin.kind) {
            return Some(format!("{cause}. Runs go on once it takes a call again"));
        }
        if let Some(silence) = repo
            .model_for(origin.kind)
            .and_then(|it| it.standing.silence())
        {
            return Some(format!("{silence}. Runs start again once it does"));
        }
        if let Some(Wait { until, cause }) = repo.outage() {
            return Some(format!(
                "{cause}. Runs wait until {until:.0}, or `cordon resume`"
            ));
        }

        let budget = &repo.config.model_for(origin.kind)?.budget;
        budget.wait_reason(origin, &self.spent_today)
    }
}

/// Returns true if the forge leaves the named repository's requests unanswered.
pub fn is_silent(shared: &Shared, repo: &str) -> bool {
    let repo = shared.config.repo(repo);
    repo.is_some_and(|repo| repo.silence().is_some())
}

fn a_silent_repo_has_a_slot(shared: &Shared) -> bool {
    let mut tasks = shared.tasks.snapshot().into_values();
    tasks.any(|task| task.run.is_some() && is_silent(shared, &task.repo))
}
