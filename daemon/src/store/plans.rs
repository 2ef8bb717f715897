//! Plans, and the record of each write that is made from them.

use rusqlite::{Row, params};

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::Result,
    job_rows, jobs, pulls,
    sql::{json_column, optional_row, rows, to_json},
};
use crate::domain::{
    ids::{Digest, JobId},
    job::{Event, Job, gate::triage::Outline},
    plan::{ChangedFile, Changes, Plan, Receipt, SealedPlan},
    text::shorten::shorten,
};

/// How many changed paths an audit entry names. The digest beside them covers the rest.
const MAX_PATHS_ON_RECORD: usize = 100;

/// A write of a plan that has been begun.
pub struct Write {
    /// The index of the write among the plan's actions.
    pub action: usize,
    /// This is `None` while it is not known whether the write reached the forge.
    pub receipt: Option<Receipt>,
}

impl Store {
    /// Stores a plan with its changes, and applies `event`, which names the plan.
    pub async fn add_plan(
        &self,
        actor: Actor,
        id: JobId,
        plan: SealedPlan,
        changes: Changes,
        event: Event,
    ) -> Result<Job> {
        self.write(move |transaction| {
            let record = to_json(&changes)?;
            // A retry within the same second can earn the very same plan.
            let sql = "INSERT INTO plans VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
            transaction.execute(sql, params![plan.digest.as_str(), id, plan.json, record])?;

            let outline = to_json(&Outline::of(&changes.files))?;
            let sql = "INSERT INTO outlines VALUES (?, ?) ON CONFLICT DO NOTHING";
            transaction.execute(sql, [plan.digest.as_str(), &outline])?;

            let describe =
                |file: &ChangedFile| format!("{} {}", file.change, shorten(&file.path, 300));
            let first_files = changes.files.iter().take(MAX_PATHS_ON_RECORD);
            let read = AuditEvent::ChangesRead {
                count: changes.files.len(),
                files: first_files.map(describe).collect(),
                record: Digest::of(record),
            };
            audit_log::append(transaction, Actor::Daemon, Some(id), read)?;

            jobs::apply(transaction, actor, id, event)
        })
        .await
    }

    /// Stores a plan that changes the same files as the plan it is made `from`, and applies
    /// `event`.
    pub async fn replace_plan(
        &self,
        actor: Actor,
        id: JobId,
        from: Digest,
        plan: SealedPlan,
        event: Event,
    ) -> Result<Job> {
        let sql = "INSERT INTO plans SELECT ?, job, ?, changes FROM plans WHERE digest = ?
                   ON CONFLICT DO NOTHING";
        let copy_outline = "INSERT INTO outlines SELECT ?, outline FROM outlines WHERE plan = ?
                            ON CONFLICT DO NOTHING";
        self.write(move |transaction| {
            transaction.execute(sql, [plan.digest.as_str(), &plan.json, from.as_str()])?;
            transaction.execute(copy_outline, [plan.digest.as_str(), from.as_str()])?;
            jobs::apply(transaction, actor, id, event)
        })
        .await
    }

    /// Returns a plan as it is stored, without checking it against its digest.
    pub async fn plan(&self, digest: Digest) -> Result<Option<SealedPlan>> {
        let json = self
            .plan_column("plan", digest.clone(), |row| row.get(0))
            .await?;
        Ok(json.map(|json| SealedPlan { digest, json }))
    }

    /// Returns a plan, or `None` if it is missing or no longer matches its digest.
    pub async fn open_plan(&self, digest: Digest) -> Result<Option<Plan>> {
        Ok(self.plan(digest).await?.and_then(|sealed| sealed.open()))
    }

    /// Returns the digests of those of a job's plans that start with these lower-case hex digits.
    pub async fn plans_starting_with(&self, job: JobId, digits: String) -> Result<Vec<Digest>> {
        let sql = "SELECT json_quote(digest) FROM plans
                   WHERE digest >= ?1 AND digest < ?1 || 'g' AND job = ?2";
        let read_digest = |row: &Row<'_>| json_column(row, 0);
        self.read(move |transaction| rows(transaction, sql, (digits, job), read_digest))
            .await
    }

    /// Returns the job that a plan belongs to, or `None` if no such plan was stored.
    pub async fn job_of_plan(&self, digest: Digest) -> Result<Option<JobId>> {
        self.plan_column("job", digest, |row| row.get(0)).await
    }

    /// Returns what inspection found out about a plan's changes.
    pub async fn changes_of(&self, digest: Digest) -> Result<Option<Changes>> {
        self.plan_column("changes", digest, |row| json_column(row, 0))
            .await
    }

    /// Returns the writes of a plan that have been begun, in the plan's order.
    pub async fn writes(&self, plan: Digest) -> Result<Vec<Write>> {
        let sql = "SELECT action, receipt FROM writes WHERE plan = ? ORDER BY action";
        let read_write = |row: &Row<'_>| {
            Ok(Write {
                action: row.get(0)?,
                receipt: json_column(row, 1)?,
            })
        };
        self.read(move |transaction| rows(transaction, sql, [plan.as_str()], read_write))
            .await
    }

    /// Records that a write is about to be made. It is refused unless the job is still publishing.
    pub async fn begin_write(&self, id: JobId, plan: Digest, action: usize) -> Result<Job> {
        self.write(move |transaction| {
            let job = jobs::apply(transaction, Actor::Daemon, id, Event::WriteBegun { action })?;
            let sql = "INSERT INTO writes (plan, action) VALUES (?, ?)";
            transaction.execute(sql, params![plan.as_str(), action])?;
            Ok(job)
        })
        .await
    }

    /// Records what became of a write. No receipt means that the forge does not have the write.
    pub async fn settle_write(
        &self,
        id: JobId,
        plan: Digest,
        action: usize,
        receipt: Option<Receipt>,
    ) -> Result<Job> {
        self.write(move |transaction| {
            let Some(receipt) = receipt else {
                let sql = "DELETE FROM writes WHERE plan = ? AND action = ?";
                transaction.execute(sql, params![plan.as_str(), action])?;
                return jobs::apply(
                    transaction,
                    Actor::Daemon,
                    id,
                    Event::WriteAbsent { action },
                );
            };

            let sql = "UPDATE writes SET receipt = ? WHERE plan = ? AND action = ?";
            transaction.execute(sql, params![to_json(&receipt)?, plan.as_str(), action])?;

            if !receipt.forgone {
                let made = receipt.made;
                let landed = Event::WriteLanded { action, made };
                jobs::apply(transaction, Actor::Daemon, id, landed)?;
            }
            if let Some(what) = receipt.skipped {
                let skipped = Event::WriteSkipped { action, what };
                jobs::apply(transaction, Actor::Daemon, id, skipped)?;
            }

            let job = job_rows::load(transaction, id)?;
            if let Some(number) = receipt.pull_request {
                pulls::add_own(transaction, &job, number)?;
            }
            Ok(job)
        })
        .await
    }

    async fn plan_column<T: Send + 'static>(
        &self,
        column: &str,
        digest: Digest,
        convert: fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let sql = format!("SELECT {column} FROM plans WHERE digest = ?");
        self.read(move |transaction| optional_row(transaction, &sql, [digest.as_str()], convert))
            .await
    }
}
