//! What only reviews need.

use jiff::Timestamp;
use rusqlite::{Transaction, params};
use serde_json::json;

use super::{Actor, Result, Store, audit, jobs, json_column, rows, to_json};
use crate::domain::{
    ids::{Digest, RunId, Sha},
    job::{Event, Job, Kind, State},
    review::mutation::Mutations,
};

impl Store {
    /// An issue's or a pull request's jobs of one kind, newest first.
    pub async fn jobs_on(
        &self,
        (repo, identity, number): (&str, &str, u64),
        kind: Kind,
        limit: u32,
    ) -> Result<Vec<Job>> {
        let (repo, identity) = (repo.to_owned(), identity.to_owned());
        self.read(move |transaction| jobs_on(transaction, (&repo, &identity, number), kind, limit))
            .await
    }

    /// The head that a pull request had when it was last passed over.
    pub async fn passed_over(&self, repo: &str, number: u64) -> Result<Option<Sha>> {
        let (sql, key) = (
            "SELECT head FROM passed_over WHERE repo = ? AND number = ?",
            (repo.to_owned(), number),
        );
        let head: Option<String> = self
            .read(move |transaction| Ok(rows(transaction, sql, key, |row| row.get(0))?.pop()))
            .await?;
        Ok(head.and_then(|head| head.try_into().ok()))
    }

    /// The lane's runs since then, its jobs that have yet to start one, and those that were fetched and came to none.
    pub async fn demand(&self, lane: String, since: Timestamp) -> Result<u32> {
        let sql = "SELECT (SELECT count(*) FROM jobs WHERE lane = ?1 AND (state IN ('queued', 'preparing')
                            OR updated_at > ?2 AND progress ->> 'run' > 0 AND progress ->> 'merge_base' IS NULL))
                        + (SELECT count(*) FROM jobs JOIN steps ON job = id WHERE lane = ?1 AND step = 'agent' AND started_at > ?2)";
        self.read(move |transaction| {
            Ok(transaction
                .query_row(sql, params![lane, since.as_millisecond()], |row| row.get(0))?)
        })
        .await
    }

    /// Another pull request whose review of this job's commit has a verdict.
    pub async fn other_review_of_commit(&self, job: &Job) -> Result<Option<u64>> {
        let key = (
            job.progress.base.commit.to_string(),
            job.origin.repo.clone(),
            job.origin.number(),
        );
        let sql =
            "SELECT number FROM jobs WHERE progress ->> '$.base.commit' = ? AND lane IS NOT NULL
                   AND repo = ? AND number <> ? AND progress ->> 'verdict' IS NOT NULL LIMIT 1";
        self.read(move |transaction| Ok(rows(transaction, sql, key, |row| row.get(0))?.pop()))
            .await
    }

    /// Puts on record why a revision gets no review, unless that is on record already.
    pub async fn pass_over(&self, repo: &str, number: u64, head: &Sha, why: &str) -> Result<()> {
        let row = (repo.to_owned(), number, head.to_string(), why.to_owned());
        let (sql, key) = (
            "SELECT 1 FROM passed_over WHERE repo = ? AND number = ? AND head = ? AND why = ?",
            row.clone(),
        );
        if self
            .read(move |transaction| Ok(transaction.prepare_cached(sql)?.exists(key)?))
            .await?
        {
            return Ok(());
        }
        let event = json!({ "event": "not_taken", "repo": repo, "number": number, "head": head, "why": why });
        self.write(move |transaction| {
            transaction.execute("REPLACE INTO passed_over VALUES (?, ?, ?, ?)", row)?;
            audit::append(transaction, Actor::Daemon, None, event)
        })
        .await
    }

    pub async fn note_mutations(&self, run: RunId, mutations: Mutations) -> Result<()> {
        self.write(move |transaction| {
            let found = to_json(&mutations)?;
            transaction.execute(
                "REPLACE INTO mutations VALUES (?, ?, ?)",
                params![run.job, run.number, found],
            )?;
            let event = json!({
                "event": "mutations_found", "run": run.number, "count": mutations.count,
                "record": Digest::of(found),
            });
            audit::append(transaction, Actor::Daemon, Some(run.job), event)
        })
        .await
    }

    pub async fn mutations(&self, run: RunId) -> Result<Option<Mutations>> {
        let sql = "SELECT found FROM mutations WHERE job = ? AND run = ?";
        self.read(move |transaction| {
            Ok(rows(transaction, sql, params![run.job, run.number], |row| {
                json_column(row, 0)
            })?
            .pop())
        })
        .await
    }
}

/// A new result takes the place of the clean ones that still wait for approval.
pub(super) fn supersede_older_results(transaction: &Transaction<'_>, newer: &Job) -> Result<()> {
    let (origin, Some(pull)) = (&newer.origin, &newer.origin.pull) else {
        return Ok(());
    };
    for older in jobs_on(
        transaction,
        (&origin.repo, &origin.repo_identity, pull.number),
        Kind::Review,
        u32::MAX,
    )? {
        if older.id < newer.id && older.progress.state == State::AwaitingApproval {
            let why = format!("job {} reviewed a newer revision", newer.id);
            jobs::apply(
                transaction,
                Actor::Daemon,
                older.id,
                &Event::Superseded { why },
            )?;
        }
    }
    Ok(())
}

fn jobs_on(
    transaction: &Transaction<'_>,
    (repo, identity, number): (&str, &str, u64),
    kind: Kind,
    limit: u32,
) -> Result<Vec<Job>> {
    let sql = format!(
        "{} WHERE repo = ? AND number = ? AND origin ->> 'kind' = ? AND origin ->> 'repo_identity' = ?
         ORDER BY id DESC LIMIT ?",
        jobs::SELECT
    );
    rows(
        transaction,
        &sql,
        params![repo, number, kind.to_string(), identity, limit],
        jobs::job,
    )
}
