//! What `stop-all` records, and what it needs to know.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::Result,
    jobs,
    sql::{json_column, rows, state_in},
};
use crate::domain::{
    ids::JobId,
    job::{Event, State, token::TokenEvent},
};

/// How far back tokens are looked for. It is twice as long as a minted token lives.
const TOKEN_MEMORY: Duration = Duration::from_secs(2 * 60 * 60);

impl Store {
    /// Marks every job that is in a run or publishing as killed, and returns their ids.
    pub async fn stop_all(&self, actor: Actor) -> Result<Vec<JobId>> {
        let sql = format!(
            "SELECT id FROM jobs WHERE {} ORDER BY id",
            state_in(&State::MOVING)
        );
        self.write(move |transaction| {
            let ids: Vec<JobId> = rows(transaction, &sql, [], |row| row.get(0))?;
            let event = AuditEvent::StoppedAll { jobs: ids.clone() };
            audit_log::append(transaction, actor.clone(), None, event)?;

            for id in &ids {
                jobs::apply(transaction, actor.clone(), *id, Event::Killed)?;
            }
            Ok(ids)
        })
        .await
    }

    /// Returns what the audit log says about the tokens that could still be valid.
    pub async fn token_events(&self) -> Result<Vec<TokenEvent>> {
        let last_old_entry =
            "SELECT seq FROM audit WHERE entry ->> 'at' < ? ORDER BY seq DESC LIMIT 1";
        let sql = format!(
            "SELECT entry FROM audit WHERE seq > coalesce(({last_old_entry}), 0)
             AND entry ->> 'event' IN ('token_minted', 'token_revoked')"
        );
        let since = (Timestamp::now() - TOKEN_MEMORY).to_string();
        self.read(move |transaction| rows(transaction, &sql, [since], |row| json_column(row, 0)))
            .await
    }
}
