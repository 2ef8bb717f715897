//! Making, moving and finding jobs.

use jiff::Timestamp;
use rusqlite::{Row, Transaction, params};
use serde::Serialize;
use serde_json::json;

use super::{
    Actor, Error, Result, Store, audit, json_column, notices, pulls, reviews, rows, time_column,
    to_json,
};
use crate::domain::{
    ids::{Digest, JobId},
    job::{
        Base, Event, Job, Kind, Origin, Progress, State, notice::Notice, request::Request,
        transition::transition,
    },
};

const HOLDING: &str = "SELECT count(*) FROM jobs WHERE state = 'running' AND json_array_length(progress, '$.held') > 0";
const MAX_QUEUED: u32 = 1000;
const COLUMNS: &str = "id, origin, progress, created_at, updated_at";
pub(super) const SELECT: &str = "SELECT id, origin, progress, created_at, updated_at FROM jobs";

pub struct Selection {
    pub before: Option<JobId>,
    pub after: Option<JobId>,
    /// Empty for any.
    pub states: Vec<State>,
    pub search: String,
}

pub struct Counts {
    pub queued: u32,
    pub running: u32,
    pub need_person: u32,
}

impl Store {
    /// Also records the labelling or the commands that the job came from.
    pub async fn create_job(
        &self,
        actor: Actor,
        origin: Origin,
        request: Request,
        base: Base,
    ) -> Result<Job> {
        let insert =
            "INSERT INTO jobs (repo, number, state, ready_at, origin, progress, created_at, updated_at, lane)
             VALUES (?1, ?2, 'queued', 0, ?3, ?4, ?5, ?5, ?6) RETURNING id";
        self.write(move |transaction| {
            let sql = "SELECT count(*) FROM jobs WHERE state = 'queued' AND repo = ?";
            if transaction.query_row(sql, [&origin.repo], |row| row.get::<_, u32>(0))? >= MAX_QUEUED {
                return Err(Error::QueueFull(MAX_QUEUED));
            }
            let progress = Progress::queued(base);
            let values = params![
                origin.repo,
                origin.number(),
                to_json(&origin)?,
                to_json(&progress)?,
                Timestamp::now().as_millisecond(),
                origin.lane()
            ];
            let id = transaction.query_row(insert, values, |row| row.get(0))?;
            let request = to_json(&request)?;
            transaction.execute("INSERT INTO requests VALUES (?, ?)", params![id, request])?;
            if let Some(issue) = &origin.issue {
                transaction.execute(
                    "INSERT INTO labellings (repo, number, event, job) VALUES (?, ?, ?, ?)",
                    params![origin.repo_identity, issue.number, issue.labelling, id],
                )?;
            }
            let event = json!({
                "event": "created", "state": progress.state, "origin": origin, "base": progress.base,
                "request": Digest::of(request),
            });
            audit::append(transaction, actor, Some(id), event)?;
            let job = load(transaction, id)?;
            pulls::take_commands(transaction, &job)?;
            notices::tell(transaction, &job, Notice::Taken)?;
            Ok(job)
        })
        .await
    }

    pub async fn apply(&self, actor: Actor, id: JobId, event: Event) -> Result<Job> {
        self.write(move |transaction| apply(transaction, actor, id, &event))
            .await
    }

    /// For an event that was chosen some time ago. Returns whether the job still `fits`, and so whether it was applied.
    pub async fn apply_if(
        &self,
        id: JobId,
        event: Event,
        fits: impl FnOnce(&Progress) -> bool + Send + 'static,
    ) -> Result<bool> {
        self.write(move |transaction| {
            let fits = fits(&load(transaction, id)?.progress);
            if fits {
                apply(transaction, Actor::Daemon, id, &event)?;
            }
            Ok(fits)
        })
        .await
    }

    pub async fn apply_if_unchanged(&self, job: &Job, event: Event) -> Result<bool> {
        let before = job.progress.clone();
        self.apply_if(job.id, event, move |now| *now == before)
            .await
    }

    pub async fn job(&self, id: JobId) -> Result<Job> {
        self.read(move |transaction| load(transaction, id)).await
    }

    pub async fn request(&self, id: JobId) -> Result<Request> {
        let sql = "SELECT request FROM requests WHERE job = ?";
        self.read(move |transaction| {
            Ok(transaction.query_row(sql, [id], |row| json_column(row, 0))?)
        })
        .await
    }

    /// A page of jobs, and the audit cursor at which it was true. It is newest first, unless it starts `after` a job.
    pub async fn page(&self, selection: Selection, limit: u32) -> Result<(Vec<Job>, u64)> {
        let Selection {
            before,
            after,
            states,
            search,
        } = selection;
        let key = |id: JobId| id.try_into().unwrap_or(i64::MAX);
        let in_states = if states.is_empty() {
            "true".into()
        } else {
            format!("state IN ({})", listed(&states))
        };
        let (source, id) = match states[..] {
            _ if search.chars().count() >= 3 && !search.contains('\0') => (
                "job_search('\"' || replace(?3, '\"', '\"\"') || '\"') CROSS JOIN jobs ON id = job_search.rowid",
                "job_search.rowid",
            ),
            // Most jobs are done, and the newest of those are found sooner by walking back through all.
            _ if states.is_empty() || states.contains(&State::Done) => ("jobs NOT INDEXED", "id"),
            _ => ("jobs INDEXED BY jobs_by_state", "id"),
        };
        let order = if after.is_some() { "ASC" } else { "DESC" };
        let sql = format!(
            "SELECT {COLUMNS} FROM {source} WHERE {in_states} AND {id} < ?1 AND {id} > ?2
             AND (?3 = '' OR instr(lower((SELECT label FROM job_labels WHERE job = jobs.id)), lower(?3)))
             ORDER BY {id} {order} LIMIT ?4"
        );
        let values = (
            before.map_or(i64::MAX, key),
            after.map_or(0, key),
            search,
            limit,
        );
        self.read(move |transaction| {
            Ok((
                rows(transaction, &sql, values, job)?,
                audit::head(transaction)?.0,
            ))
        })
        .await
    }

    /// The latest jobs of an issue or a pull request, newest first.
    pub async fn jobs_of(&self, repo: &str, number: u64) -> Result<Vec<Job>> {
        let (sql, repo) = (
            format!("{SELECT} WHERE repo = ? AND number = ? ORDER BY id DESC LIMIT 10"),
            repo.to_owned(),
        );
        self.read(move |transaction| {
            rows(
                transaction,
                &sql,
                (repo, i64::try_from(number).unwrap_or(0)),
                job,
            )
        })
        .await
    }

    pub async fn jobs_in(&self, states: &[State]) -> Result<Vec<Job>> {
        let sql = format!("{SELECT} WHERE state IN ({})", listed(states));
        self.read(move |transaction| rows(transaction, &sql, [], job))
            .await
    }

    pub async fn open_jobs_of(&self, repo: &str) -> Result<Vec<Job>> {
        let (sql, repo) = (
            format!(
                "{SELECT} WHERE state IN ({}) AND repo = ?",
                listed(&State::OPEN)
            ),
            repo.to_owned(),
        );
        self.read(move |transaction| rows(transaction, &sql, [repo], job))
            .await
    }

    /// The oldest queued job that need not wait, of each repository and of its forks, and when the next wait ends.
    pub async fn ready(&self) -> Result<(Vec<Job>, Option<Timestamp>)> {
        self.read(|transaction| {
            let now = Timestamp::now().as_millisecond();
            let oldest = format!(
                "SELECT min(id) FROM jobs AS queued WHERE state = 'queued' AND (ready_at <= ?1 OR updated_at > ?1)
                 AND NOT EXISTS (SELECT 1 FROM jobs WHERE lane = queued.lane AND state IN ({}))
                 GROUP BY repo, coalesce(lane, '') LIKE 'fork:%'",
                listed(&State::IN_A_RUN)
            );
            let jobs = rows(transaction, &format!("{SELECT} WHERE id IN ({oldest})"), [now], job)?;
            let next =
                "SELECT ready_at FROM jobs WHERE state = 'queued' AND ready_at > ? ORDER BY ready_at LIMIT 1";
            Ok((jobs, rows(transaction, next, [now], |row| time_column(row, 0))?.pop()))
        })
        .await
    }

    /// Jobs that wait because something outside failed, one for each repository and state.
    pub async fn set_back(&self) -> Result<Vec<Job>> {
        let oldest =
            "SELECT min(id) FROM jobs WHERE state IN ('queued', 'inspecting', 'publishing') AND ready_at > 0
                      AND progress ->> 'setbacks' > 0 GROUP BY repo, state";
        self.read(move |transaction| {
            rows(
                transaction,
                &format!("{SELECT} WHERE id IN ({oldest})"),
                [],
                job,
            )
        })
        .await
    }

    /// How many jobs each repository has in each state.
    pub async fn census(&self) -> Result<Vec<(String, String, i64)>> {
        let sql = "SELECT repo, state, count(*) FROM jobs GROUP BY state, repo";
        self.read(move |transaction| rows(transaction, sql, [], |row| row.try_into()))
            .await
    }

    pub async fn counts(&self) -> Result<Counts> {
        self.read(|transaction| {
            let count = |states: &[State]| {
                let sql = format!(
                    "SELECT count(*) FROM jobs WHERE state IN ({})",
                    listed(states)
                );
                transaction
                    .prepare_cached(&sql)?
                    .query_row([], |row| row.get(0))
            };
            Ok(Counts {
                queued: count(&[State::Queued])?,
                running: count(&State::IN_A_RUN)?,
                need_person: count(&State::AT_THE_GATE)?
                    + transaction
                        .prepare_cached(HOLDING)?
                        .query_row([], |row| row.get::<_, u32>(0))?,
            })
        })
        .await
    }
}

/// The only code that changes a job, so no change lacks its audit entry.
pub(super) fn apply(
    transaction: &Transaction<'_>,
    actor: Actor,
    id: JobId,
    event: &Event,
) -> Result<Job> {
    #[derive(Serialize)]
    struct Transition<'a> {
        #[serde(flatten)]
        event: &'a Event,
        state: State,
        run: u32,
    }

    let (mut job, now) = (load(transaction, id)?, Timestamp::now());
    // The clock was set back, and this change would hide that from `waits_until`.
    job.progress.wait.take_if(|_| job.updated_at > now);
    let progress = transition(&job.progress, event, now)?;
    let now = if matches!(event, Event::Expired) {
        job.updated_at
    } else {
        now
    };
    let ready_at = progress
        .wait
        .as_ref()
        .map_or(0, |wait| wait.until.as_millisecond());
    transaction
        .prepare_cached(
            "UPDATE jobs SET state = ?, ready_at = ?, progress = ?, updated_at = ? WHERE id = ?",
        )?
        .execute(params![
            progress.state.to_string(),
            ready_at,
            to_json(&progress)?,
            now.as_millisecond(),
            id
        ])?;
    audit::append(
        transaction,
        actor,
        Some(id),
        Transition {
            event,
            state: progress.state,
            run: progress.run,
        },
    )?;
    if progress.state != job.progress.state || progress.wait.is_some() {
        let why = progress
            .wait
            .as_ref()
            .map(|wait| &wait.cause)
            .or(progress.detail.as_ref());
        tracing::info!(job = id, repo = job.origin.repo, state = %progress.state, why);
    }
    let notice = Notice::of(&progress).filter(|_| progress.state != job.progress.state);
    let job = Job {
        progress,
        updated_at: now,
        ..job
    };
    notice.map_or(Ok(()), |notice| notices::tell(transaction, &job, notice))?;
    if job.origin.kind == Kind::Review
        && matches!(event, Event::Planned { .. } | Event::NothingChanged { .. })
    {
        reviews::supersede_older_results(transaction, &job)?;
    }
    Ok(job)
}

fn load(transaction: &Transaction<'_>, id: JobId) -> Result<Job> {
    let key = i64::try_from(id).map_err(|_| Error::NoJob(id))?;
    rows(transaction, &format!("{SELECT} WHERE id = ?"), [key], job)?
        .pop()
        .ok_or(Error::NoJob(id))
}

pub(super) fn job(row: &Row<'_>) -> rusqlite::Result<Job> {
    Ok(Job {
        id: row.get(0)?,
        origin: json_column(row, 1)?,
        progress: json_column(row, 2)?,
        created_at: time_column(row, 3)?,
        updated_at: time_column(row, 4)?,
    })
}

pub(super) fn listed(states: &[State]) -> String {
    states
        .iter()
        .map(|state| format!("'{state}'"))
        .collect::<Vec<_>>()
        .join(", ")
}
