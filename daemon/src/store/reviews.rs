//! What only reviews need.

use jiff::Timestamp;
use rusqlite::params;

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::Result,
    job_rows::SubjectKey,
    sql::{json_column, optional_row, to_json},
};
use crate::domain::{
    ids::{Digest, ForgeId, RunId, Sha},
    job::{Job, Kind},
    review::mutation::Mutations,
};

impl Store {
    /// Returns the reviews of the pull request that `job` reviews, newest first, `job` included.
    ///
    /// The list is empty if `job` is not the review of a pull request.
    pub async fn reviews_of_the_same_pull(&self, job: &Job, limit: u32) -> Result<Vec<Job>> {
        match SubjectKey::of_review(&job.origin) {
            Some(pull) => self.jobs_on(pull, Kind::Review, limit).await,
            None => Ok(Vec::new()),
        }
    }

    /// Adds the forge to the lanes of a repository's forks, where the first release left it out.
    ///
    /// A migration cannot do this, since only the config knows a repository's forge. Jobs that have
    /// ended are changed too, since their runs count towards the quota.
    pub async fn name_forge_in_lanes(&self, repo: &str, forge: ForgeId) -> Result<()> {
        let sql = "UPDATE jobs INDEXED BY jobs_by_lane
                   SET lane = 'fork:' || ? || '/' || substr(lane, length('fork:') + 1)
                   WHERE lane GLOB 'fork:*' AND lane IS NOT NULL AND lane NOT LIKE '%/%'
                   AND repo = ?";
        let values = (forge.to_string(), repo.to_owned());
        self.write(move |transaction| {
            transaction.execute(sql, values)?;
            Ok(())
        })
        .await
    }

    /// Returns how much of its quota a lane has used since `since`.
    pub async fn quota_used(&self, lane: String, since: Timestamp) -> Result<u32> {
        // A job counts if it has yet to start, or if it was fetched and never came to a start.
        let without_a_start = "SELECT count(*) FROM jobs WHERE lane = ?1
                               AND (state IN ('queued', 'preparing')
                                    OR updated_at > ?2 AND progress ->> 'run' > 0
                                       AND progress ->> 'merge_base' IS NULL)";
        let starts = "SELECT count(*) FROM jobs JOIN steps ON job = id
                      WHERE lane = ?1 AND step = 'agent' AND started_at > ?2";

        let sql = format!("SELECT ({without_a_start}) + ({starts})");
        let values = (lane, since.as_millisecond());
        self.read(move |transaction| Ok(transaction.query_row(&sql, values, |row| row.get(0))?))
            .await
    }

    /// Returns the number of another pull request whose review of this job's commit has a verdict.
    pub async fn other_review_of_commit(&self, job: &Job) -> Result<Option<u64>> {
        let sql = "SELECT number FROM jobs
                   WHERE progress ->> '$.base.commit' = ? AND lane IS NOT NULL
                   AND repo = ? AND number <> ? AND progress ->> 'verdict' IS NOT NULL LIMIT 1";
        let commit = job.progress.base.commit.to_string();
        let values = (commit, job.origin.repo.clone(), job.origin.number());
        self.read(move |transaction| optional_row(transaction, sql, values, |row| row.get(0)))
            .await
    }

    /// Records why a pull request's head gets no review, unless just that is on record already.
    pub async fn pass_over(&self, pull: SubjectKey, head: Sha, why: String) -> Result<()> {
        let SubjectKey { repo, number, .. } = pull;
        let row = (repo.clone(), number, head.to_string(), why.clone());

        let sql =
            "SELECT 1 FROM passed_over WHERE repo = ? AND number = ? AND head = ? AND why = ?";
        let key = row.clone();
        let is_on_record =
            self.read(move |transaction| Ok(transaction.prepare_cached(sql)?.exists(key)?));
        if is_on_record.await? {
            return Ok(());
        }

        self.write(move |transaction| {
            transaction.execute("REPLACE INTO passed_over VALUES (?, ?, ?, ?)", row)?;

            let event = AuditEvent::HeadNotTaken {
                repo,
                number,
                head,
                why,
            };
            audit_log::append(transaction, Actor::Daemon, None, event)
        })
        .await
    }

    /// Returns the head that a pull request had when it was last passed over.
    pub async fn passed_over(&self, pull: SubjectKey) -> Result<Option<Sha>> {
        let sql = "SELECT json_quote(head) FROM passed_over WHERE repo = ? AND number = ?";
        let key = (pull.repo, pull.number);
        self.read(move |transaction| optional_row(transaction, sql, key, |row| json_column(row, 0)))
            .await
    }

    /// Stores what a worker changed although it must only read. The list outlasts the workspace.
    pub async fn add_mutations(&self, run: RunId, mutations: Mutations) -> Result<()> {
        self.write(move |transaction| {
            let record = to_json(&mutations)?;
            let sql = "REPLACE INTO mutations VALUES (?, ?, ?)";
            transaction.execute(sql, params![run.job, run.number, record])?;

            let event = AuditEvent::MutationsFound {
                run: run.number,
                count: mutations.count,
                record: Digest::of(record),
            };
            audit_log::append(transaction, Actor::Daemon, Some(run.job), event)
        })
        .await
    }

    /// Returns the stored mutations of a run, or `None` if it had none.
    pub async fn mutations(&self, run: RunId) -> Result<Option<Mutations>> {
        let sql = "SELECT found FROM mutations WHERE job = ? AND run = ?";
        let key = (run.job, run.number);
        self.read(move |transaction| optional_row(transaction, sql, key, |row| json_column(row, 0)))
            .await
    }
}
