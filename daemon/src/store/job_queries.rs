//! Finds and counts jobs.

use jiff::Timestamp;

use super::{
    audit_log,
    database::Store,
    error::Result,
    job_rows::{JOB_COLUMNS, SubjectKey, jobs_on, jobs_where, load, read_job},
    sql::{clamped, optional_row, rows, state_in, time_column},
};
use crate::domain::{
    ids::JobId,
    job::{Job, Kind, State},
};

/// The search index finds nothing by fewer characters than this.
const SHORTEST_INDEXED_SEARCH: usize = 3;

/// Which jobs a page holds.
pub struct Selection {
    /// Only jobs with a lower id than this.
    pub before: Option<JobId>,
    /// Only jobs with a higher id than this. The page is then oldest first.
    pub after: Option<JobId>,
    /// Only jobs in these states. An empty list means any state.
    pub states: Vec<State>,
    /// Only jobs whose id, source, kind or title has this text, in any case.
    pub search: String,
    /// Only jobs that opened a pull request which is open, and conflicts with its base.
    pub conflicting: bool,
}

/// The numbers that `status` shows.
pub struct Counts {
    pub queued: u32,
    pub running: u32,
    /// The jobs at the gate, those with a held write, and the failed ones that have their files.
    pub need_person: u32,
}

impl Store {
    /// Returns a job as it is now.
    pub async fn job(&self, id: JobId) -> Result<Job> {
        self.read(move |transaction| load(transaction, id)).await
    }

    /// Returns a page of jobs, newest first, and the audit cursor at which the page was true.
    pub async fn page(&self, selection: Selection, limit: u32) -> Result<(Vec<Job>, u64)> {
        let sql = selection.sql();
        let before = selection.before.map_or(i64::MAX, clamped);
        let after = selection.after.map_or(0, clamped);
        let values = (before, after, selection.search, limit);

        self.read(move |transaction| {
            let jobs = rows(transaction, &sql, values, read_job)?;
            let (cursor, _) = audit_log::head(transaction)?;
            Ok((jobs, cursor))
        })
        .await
    }

    /// Returns the ten latest jobs of any kind on an issue or a pull request, newest first.
    pub async fn latest_jobs_on(&self, repo: &str, number: u64) -> Result<Vec<Job>> {
        let condition = "repo = ? AND number = ? ORDER BY id DESC LIMIT 10";
        let values = (repo.to_owned(), clamped(number));
        self.read(move |transaction| jobs_where(transaction, condition, values))
            .await
    }

    /// Returns true if a repository has an open job, or its newest job has changed since `time`.
    pub async fn has_work_since(&self, repo: &str, time: Timestamp) -> Result<bool> {
        let condition = format!(
            "id = coalesce((SELECT id FROM jobs WHERE {} AND repo = ?1), \
                           (SELECT max(id) FROM jobs WHERE repo = ?1))",
            state_in(&State::OPEN)
        );
        let repo = repo.to_owned();
        let found = self.read(move |transaction| jobs_where(transaction, &condition, [repo]));
        let is_work = |job: &Job| job.progress.state.is_open() || job.updated_at > time;
        Ok(found.await?.iter().any(is_work))
    }

    /// Returns the jobs of one kind on an issue or a pull request, newest first.
    pub async fn jobs_on(&self, subject: SubjectKey, kind: Kind, limit: u32) -> Result<Vec<Job>> {
        self.read(move |transaction| jobs_on(transaction, &subject, kind, limit))
            .await
    }

    /// Returns every job that is in one of `states`.
    pub async fn jobs_in(&self, states: &[State]) -> Result<Vec<Job>> {
        let condition = state_in(states);
        self.read(move |transaction| jobs_where(transaction, &condition, []))
            .await
    }

    /// Returns every job of a repository that has not ended.
    pub async fn open_jobs_of(&self, repo: &str) -> Result<Vec<Job>> {
        let condition = format!("{} AND repo = ?", state_in(&State::OPEN));
        let repo = repo.to_owned();
        self.read(move |transaction| jobs_where(transaction, &condition, [repo]))
            .await
    }

    /// Returns the jobs that could start next, and the time at which the next wait ends.
    ///
    /// Each repository offers its oldest queued job that need not wait and whose lane is free. Its
    /// forks offer another, since they have a budget of their own.
    pub async fn ready(&self) -> Result<(Vec<Job>, Option<Timestamp>)> {
        // A job that was updated in the future need not wait, since the clock was set back.
        let oldest = format!(
            "id IN (SELECT min(id) FROM jobs AS queued
                    WHERE state = 'queued' AND (ready_at <= ?1 OR updated_at > ?1)
                    AND NOT EXISTS (SELECT 1 FROM jobs WHERE lane = queued.lane AND {})
                    GROUP BY repo, coalesce(lane, '') LIKE 'fork:%')",
            state_in(&State::IN_A_RUN)
        );
        let next = "SELECT ready_at FROM jobs WHERE state = 'queued' AND ready_at > ?
                    ORDER BY ready_at LIMIT 1";

        self.read(move |transaction| {
            let now = Timestamp::now().as_millisecond();
            let jobs = jobs_where(transaction, &oldest, [now])?;
            let next = optional_row(transaction, next, [now], |row| time_column(row, 0))?;
            Ok((jobs, next))
        })
        .await
    }

    /// Returns jobs that wait because the infrastructure failed: one for each repository and state.
    pub async fn jobs_set_back(&self) -> Result<Vec<Job>> {
        let oldest = "id IN (SELECT min(id) FROM jobs
                             WHERE state IN ('queued', 'inspecting', 'publishing')
                             AND ready_at > 0 AND progress ->> 'setbacks' > 0
                             GROUP BY repo, state)";
        self.read(move |transaction| jobs_where(transaction, oldest, []))
            .await
    }

    /// Returns rows of a repository, a state, and the number of its jobs in that state.
    pub async fn counts_by_repo_and_state(&self) -> Result<Vec<(String, String, i64)>> {
        let sql = "SELECT repo, state, count(*) FROM jobs GROUP BY state, repo";
        self.read(move |transaction| rows(transaction, sql, [], |row| row.try_into()))
            .await
    }

    /// Counts the open jobs of all repositories.
    pub async fn counts(&self) -> Result<Counts> {
        let has_a_held_write = "state = 'running' AND json_array_length(progress, '$.held') > 0";
        // This is word for word the condition of an index, so that no failed job has to be read.
        let failed_with_files = "SELECT count(*) FROM jobs INDEXED BY failed_jobs_with_files
            WHERE state = 'failed'
            AND coalesce(progress ->> 'expired_runs', 0) < progress ->> 'run'";

        self.read(move |transaction| {
            let count = |condition: &str| -> rusqlite::Result<u32> {
                let sql = format!("SELECT count(*) FROM jobs WHERE {condition}");
                transaction
                    .prepare_cached(&sql)?
                    .query_row([], |row| row.get(0))
            };
            let at_the_gate = count(&state_in(&State::AT_THE_GATE))?;
            let failed: u32 = transaction
                .prepare_cached(failed_with_files)?
                .query_row([], |row| row.get(0))?;

            Ok(Counts {
                queued: count(&state_in(&[State::Queued]))?,
                running: count(&state_in(&State::IN_A_RUN))?,
                need_person: at_the_gate + count(has_a_held_write)? + failed,
            })
        })
        .await
    }
}

impl Selection {
    /// Returns a query whose parameters are `before`, `after`, `search` and the limit.
    fn sql(&self) -> String {
        let is_indexed =
            self.search.chars().count() >= SHORTEST_INDEXED_SEARCH && !self.search.contains('\0');
        let (source, id) = if is_indexed {
            let found = r#"job_search('"' || replace(?3, '"', '""') || '"')
                           CROSS JOIN jobs ON id = job_search.rowid"#;
            (found, "job_search.rowid")
        } else if self.conflicting || self.states.is_empty() || self.states.contains(&State::Done) {
            // Most jobs are done, so the newest of those are found sooner by walking back.
            ("jobs NOT INDEXED", "id")
        } else {
            ("jobs INDEXED BY jobs_by_state", "id")
        };

        let in_states = if self.states.is_empty() {
            "true".into()
        } else {
            state_in(&self.states)
        };
        let conflicts = if self.conflicting {
            "id IN (SELECT job FROM own_pulls WHERE open AND conflicts)"
        } else {
            "true"
        };
        let label = "(SELECT label FROM job_labels WHERE job = jobs.id)";
        let order = if self.after.is_some() { "ASC" } else { "DESC" };
        format!(
            "SELECT {JOB_COLUMNS} FROM {source} WHERE {in_states} AND {id} < ?1 AND {id} > ?2
             AND {conflicts} AND (?3 = '' OR instr(lower({label}), lower(?3)))
             ORDER BY {id} {order} LIMIT ?4"
        )
    }
}
