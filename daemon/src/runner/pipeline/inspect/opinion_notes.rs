//! How far a run's second opinion has come.
//!
//! The notes are kept in a file, so that a later daemon does not pay for the same opinion again.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize};
use tokio::fs;

use crate::{
    domain::{ids::Digest, policy::spend::Spend, review::opinion::Answer},
    runner::pipeline::context::RunContext,
};

/// What a later daemon needs, to go on with a second opinion.
#[derive(Serialize, Deserialize)]
pub struct OpinionNotes {
    /// What the run had spent before its reviewer first started.
    pub spent_before: Spend,
    /// The digests of the control files of a reviewer whose sandbox has started.
    pub controls: Option<BTreeMap<String, Digest>>,
    /// Which tracked files `setup` changed in that reviewer's workspace, if it changed any.
    pub changed_by_setup: Option<String>,
    /// What the reviewer gave, once it is dead.
    pub answer: Option<Answer>,
}

impl OpinionNotes {
    /// Returns the run's notes, or `None` if no second opinion was begun.
    pub async fn load(run: &RunContext<'_>) -> Option<Self> {
        let file = run.shared.layout.opinion_notes(run.job.run());
        serde_json::from_slice(&fs::read(file).await.ok()?).ok()
    }

    /// Replaces the run's notes in one step.
    pub async fn save(&self, run: &RunContext<'_>) -> io::Result<()> {
        let file = run.shared.layout.opinion_notes(run.job.run());
        let draft = file.with_extension("new");
        fs::write(&draft, serde_json::to_vec(self)?).await?;
        fs::rename(draft, file).await
    }
}
