//! Plans, and the record of each write that is made from them.

use rusqlite::params;
use serde_json::json;

use super::{Actor, Result, Store, audit, jobs, json_column, pulls, rows, to_json};
use crate::domain::{
    ids::{Digest, JobId},
    job::{Event, Job},
    plan::{ChangedFile, Changes, Plan, Receipt, SealedPlan},
    text::shorten::shorten,
};

/// The digest beside them covers the rest.
const MAX_PATHS_ON_RECORD: usize = 100;

pub struct Write {
    pub action: usize,
    /// Absent while it is not known whether the write reached the forge.
    pub receipt: Option<Receipt>,
}

impl Store {
    /// `event` names the plan.
    pub async fn add_plan(
        &self,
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
            let named = |file: &ChangedFile| format!("{} {}", file.change, shorten(&file.path, 300));
            let paths: Vec<_> = changes.files.iter().take(MAX_PATHS_ON_RECORD).map(named).collect();
            let (count, record) = (changes.files.len(), Digest::of(record));
            let read = json!({ "event": "changes_read", "count": count, "files": paths, "record": record });
            audit::append(transaction, Actor::Daemon, Some(id), read)?;
            jobs::apply(transaction, Actor::Daemon, id, &event)
        })
        .await
    }

    /// The new plan changes the same files as the one that it is made `from`.
    pub async fn replace_plan(
        &self,
        actor: Actor,
        id: JobId,
        from: Digest,
        plan: SealedPlan,
        event: Event,
    ) -> Result<Job> {
        let sql = "INSERT INTO plans SELECT ?, job, ?, changes FROM plans WHERE digest = ? ON CONFLICT DO NOTHING";
        self.write(move |transaction| {
            transaction.execute(sql, [plan.digest.as_str(), &plan.json, from.as_str()])?;
            jobs::apply(transaction, actor, id, &event)
        })
        .await
    }

    pub async fn plan(&self, digest: Digest) -> Result<Option<SealedPlan>> {
        self.read(move |transaction| {
            let json = rows(
                transaction,
                "SELECT plan FROM plans WHERE digest = ?",
                [digest.as_str()],
                |row| row.get(0),
            )?
            .pop();
            Ok(json.map(|json| SealedPlan { digest, json }))
        })
        .await
    }

    /// `None` also if it no longer matches its digest.
    pub async fn open_plan(&self, digest: Digest) -> Result<Option<Plan>> {
        Ok(self.plan(digest).await?.and_then(|sealed| sealed.open()))
    }

    pub async fn job_of_plan(&self, digest: Digest) -> Result<Option<JobId>> {
        let sql = "SELECT job FROM plans WHERE digest = ?";
        self.read(move |transaction| {
            Ok(rows(transaction, sql, [digest.as_str()], |row| row.get(0))?.pop())
        })
        .await
    }

    pub async fn changes_of(&self, digest: Digest) -> Result<Option<Changes>> {
        let sql = "SELECT changes FROM plans WHERE digest = ?";
        self.read(move |transaction| {
            Ok(rows(transaction, sql, [digest.as_str()], |row| {
                json_column(row, 0)
            })?
            .pop())
        })
        .await
    }

    pub async fn writes(&self, plan: Digest) -> Result<Vec<Write>> {
        self.read(move |transaction| {
            let sql = "SELECT action, receipt FROM writes WHERE plan = ? ORDER BY action";
            rows(transaction, sql, [plan.as_str()], |row| {
                Ok(Write {
                    action: row.get(0)?,
                    receipt: json_column(row, 1)?,
                })
            })
        })
        .await
    }

    /// Refused unless the job is still publishing.
    pub async fn begin_write(&self, id: JobId, plan: Digest, action: usize) -> Result<Job> {
        self.write(move |transaction| {
            let job = jobs::apply(
                transaction,
                Actor::Daemon,
                id,
                &Event::WriteBegun { action },
            )?;
            transaction.execute(
                "INSERT INTO writes (plan, action) VALUES (?, ?)",
                params![plan.as_str(), action],
            )?;
            Ok(job)
        })
        .await
    }

    /// Without a receipt, the write is known not to have happened.
    pub async fn settle_write(
        &self,
        id: JobId,
        plan: Digest,
        action: usize,
        receipt: Option<Receipt>,
    ) -> Result<Job> {
        self.write(move |transaction| {
            let opened = receipt.as_ref().and_then(|receipt| receipt.pull_request);
            let event = match receipt {
                Some(receipt) => {
                    let sql = "UPDATE writes SET receipt = ? WHERE plan = ? AND action = ?";
                    transaction.execute(sql, params![to_json(&receipt)?, plan.as_str(), action])?;
                    Event::WriteLanded {
                        action,
                        made: receipt.made,
                    }
                }
                None => {
                    transaction.execute(
                        "DELETE FROM writes WHERE plan = ? AND action = ?",
                        params![plan.as_str(), action],
                    )?;
                    Event::WriteAbsent { action }
                }
            };
            let job = jobs::apply(transaction, Actor::Daemon, id, &event)?;
            opened.map_or(Ok(()), |number| pulls::add_own(transaction, &job, number))?;
            Ok(job)
        })
        .await
    }
}
