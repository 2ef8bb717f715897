//! What `stop-all` records, and what it needs to know.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{Actor, Result, Store, audit, jobs, rows};
use crate::domain::{
    ids::JobId,
    job::{Event, State, token::TokenEvent},
    sandbox::Confinement,
};

/// Twice as long as a minted token lives.
const TOKEN_MEMORY: Duration = Duration::from_secs(2 * 60 * 60);

impl Store {
    /// Kills every job that is in a run or publishing.
    pub async fn stop_all(&self, actor: Actor) -> Result<Vec<JobId>> {
        let sql = format!(
            "SELECT id FROM jobs WHERE state IN ({}) ORDER BY id",
            jobs::listed(&State::MOVING)
        );
        self.write(move |transaction| {
            let ids: Vec<JobId> = rows(transaction, &sql, [], |row| row.get(0))?;
            audit::append(
                transaction,
                actor.clone(),
                None,
                json!({ "event": "stopped_all", "jobs": ids }),
            )?;
            ids.iter().try_for_each(|id| {
                jobs::apply(transaction, actor.clone(), *id, &Event::Killed).map(drop)
            })?;
            Ok(ids)
        })
        .await
    }

    pub async fn note_token(&self, job: Option<JobId>, event: TokenEvent) -> Result<()> {
        self.write(move |transaction| audit::append(transaction, Actor::Daemon, job, event))
            .await
    }

    /// Those that are recent enough to matter.
    pub async fn token_events(&self) -> Result<Vec<TokenEvent>> {
        let sql = "SELECT entry FROM audit WHERE seq > coalesce((SELECT seq FROM audit WHERE entry ->> 'at' < ? ORDER BY seq DESC LIMIT 1), 0)
                   AND entry ->> 'event' IN ('token_minted', 'token_revoked')";
        let since = (Timestamp::now() - TOKEN_MEMORY).to_string();
        self.read(move |transaction| {
            rows(transaction, sql, [since], |row| super::json_column(row, 0))
        })
        .await
    }

    /// Returns the confinement of each step of a job that is in a run.
    ///
    /// A sandbox of such a step may be on a backend that the config no longer names.
    pub async fn confinements_in_use(&self) -> Result<Vec<Confinement>> {
        let sql = format!(
            "SELECT DISTINCT spec -> 'confinement' FROM jobs JOIN steps ON job = id
             WHERE state IN ({})",
            jobs::listed(&State::IN_A_RUN)
        );
        self.read(move |transaction| rows(transaction, &sql, [], |row| super::json_column(row, 0)))
            .await
    }
}
