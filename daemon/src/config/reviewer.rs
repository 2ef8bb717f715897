//! Reads the `[repo.reviewer]` table, which says who does reviews and gives second opinions.

use std::time::Duration;

use super::{
    model::{Model, ModelKeys},
    reader::Table,
    values,
    worker::{Worker, WorkerKeys},
};
use crate::domain::policy::tier::Tier;

/// The agent that reviews. It is the repository's own worker, unless the table says otherwise.
#[derive(Clone, Debug)]
pub struct Reviewer {
    pub worker: Worker,
    pub model: Option<Model>,
    /// The time limit for one run of a finding's `reproduce` command.
    pub reproduce_timeout: Duration,
}

impl Reviewer {
    /// Reads the table over the repository's own keys for its `worker` and its `model`.
    pub(super) fn read(
        repo: &mut Table<'_>,
        worker: &WorkerKeys,
        model: &ModelKeys,
        tier: Tier,
    ) -> Option<Self> {
        let mut table = repo.table("reviewer");
        let model_table = table.table("model");
        let reproduce_timeout = table.value("reproduce_timeout", |value| {
            values::duration(value, Duration::from_secs(1))
        });

        // Without a table of its own, any problem is the worker's, and is reported only once.
        let worker_section = if table.is_present() {
            "repo.reviewer"
        } else {
            "worker"
        };
        let model_section = if model_table.is_present() {
            "repo.reviewer.model"
        } else {
            "model"
        };

        let model = ModelKeys::read(model_table, Some(model)).resolve(repo, model_section);
        let worker = WorkerKeys::read(table, worker);
        Some(Self {
            worker: worker.resolve(repo, worker_section, model.as_ref(), tier)?,
            model,
            reproduce_timeout: reproduce_timeout.unwrap_or(Duration::from_mins(5)),
        })
    }
}
