//! Makes jobs, and moves them from state to state.

use jiff::Timestamp;
use rusqlite::{Transaction, params};

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::{Error, Result},
    job_rows::{SubjectKey, jobs_on, load},
    notices, pulls,
    sql::to_json,
    waits,
};
use crate::domain::{
    ids::{Digest, JobId},
    job::{
        Base, Event, Job, Kind, Origin, Progress, State, notice::Notice, request::Request,
        transition::transition,
    },
};

/// The most jobs that one repository may have in the queue.
const MAX_QUEUED: u32 = 1000;

impl Store {
    /// Queues a new job. The labelling or the commands that it came from then count as judged.
    pub async fn create_job(
        &self,
        actor: Actor,
        origin: Origin,
        request: Request,
        base: Base,
    ) -> Result<Job> {
        self.write(move |transaction| {
            let id = insert(transaction, &origin, base.clone())?;

            let request = to_json(&request)?;
            transaction.execute("INSERT INTO requests VALUES (?, ?)", params![id, request])?;
            if let Some(issue) = &origin.issue
                && issue.submitted_at.is_none()
            {
                transaction.execute(
                    "INSERT INTO labellings (repo, number, event, job) VALUES (?, ?, ?, ?)",
                    params![origin.repo_identity, issue.number, issue.labelling, id],
                )?;
            }

            let created = AuditEvent::Created {
                state: State::Queued,
                origin: Box::new(origin),
                base,
                request: Digest::of(request),
            };
            audit_log::append(transaction, actor, Some(id), created)?;

            let job = load(transaction, id)?;
            pulls::mark_commands_taken(transaction, &job)?;
            notices::add_about(transaction, &job, Notice::Taken)?;
            Ok(job)
        })
        .await
    }

    /// Applies an event to a job, and returns the job as it is afterwards.
    pub async fn apply(&self, actor: Actor, id: JobId, event: Event) -> Result<Job> {
        self.write(move |transaction| apply(transaction, actor, id, event))
            .await
    }

    /// Applies an event of the daemon's own, and ignores a refusal.
    ///
    /// A refusal means that somebody has ended the job meanwhile, and their decision stands.
    pub async fn apply_unless_refused(&self, id: JobId, event: Event) -> Result<()> {
        match self.apply(Actor::Daemon, id, event).await {
            Ok(_) | Err(Error::Refused(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Applies an event that the daemon chose some time ago, if the job still `fits` it.
    ///
    /// Returns true if the event was applied.
    pub async fn apply_if(
        &self,
        id: JobId,
        event: Event,
        fits: impl FnOnce(&Progress) -> bool + Send + 'static,
    ) -> Result<bool> {
        self.write(move |transaction| {
            if !fits(&load(transaction, id)?.progress) {
                return Ok(false);
            }
            apply(transaction, Actor::Daemon, id, event)?;
            Ok(true)
        })
        .await
    }

    /// Applies an event if nothing has happened to the job since `job` was read.
    ///
    /// Returns true if the event was applied.
    pub async fn apply_if_unchanged(&self, job: &Job, event: Event) -> Result<bool> {
        let before = job.progress.clone();
        self.apply_if(job.id, event, move |now| *now == before)
            .await
    }
}

fn insert(transaction: &Transaction<'_>, origin: &Origin, base: Base) -> Result<JobId> {
    let count = "SELECT count(*) FROM jobs WHERE state = 'queued' AND repo = ?";
    let queued: u32 = transaction.query_row(count, [&origin.repo], |row| row.get(0))?;
    if queued >= MAX_QUEUED {
        return Err(Error::QueueFull(MAX_QUEUED));
    }

    let insert = "INSERT INTO jobs
                  (repo, number, state, ready_at, origin, progress, created_at, updated_at, lane)
                  VALUES (?1, ?2, 'queued', 0, ?3, ?4, ?5, ?5, ?6) RETURNING id";
    let values = params![
        origin.repo,
        origin.number(),
        to_json(origin)?,
        to_json(&Progress::queued(base))?,
        Timestamp::now().as_millisecond(),
        origin.lane()
    ];
    Ok(transaction.query_row(insert, values, |row| row.get(0))?)
}

/// Applies an event within a transaction.
///
/// No other code changes a job, so no change lacks its audit entry.
pub(super) fn apply(
    transaction: &Transaction<'_>,
    actor: Actor,
    id: JobId,
    event: Event,
) -> Result<Job> {
    let mut job = load(transaction, id)?;
    let now = Timestamp::now();

    // A clock that was set back ends a wait. After this change, nothing would show that it was.
    if job.updated_at > now {
        job.progress.wait = None;
    }
    let after = transition(&job.progress, &event, now)?;
    let before = std::mem::replace(&mut job.progress, after);

    // Clearing a job's old files does not make the job any younger.
    if !matches!(event, Event::Expired) {
        job.updated_at = now;
    }
    update(transaction, &job)?;
    if !event.strangers().is_empty() {
        job.origin.add_strangers(event.strangers());
        let sql = "UPDATE jobs SET origin = ? WHERE id = ?";
        transaction.execute(sql, params![to_json(&job.origin)?, id])?;
    }
    waits::follow(transaction, &before, &event, &job)?;

    let is_a_result = matches!(event, Event::Planned { .. } | Event::NothingChanged { .. });
    let state = job.progress.state;
    let entry = AuditEvent::Job {
        event,
        state,
        run: job.progress.run,
    };
    audit_log::append(transaction, actor, Some(id), entry)?;

    let has_moved = state != before.state;
    if has_moved || job.progress.wait.is_some() {
        log_state(&job);
    }
    if has_moved && let Some(notice) = Notice::of(&job.progress) {
        notices::add_about(transaction, &job, notice)?;
    }
    if is_a_result {
        supersede_older_reviews(transaction, &job)?;
    }
    Ok(job)
}

fn update(transaction: &Transaction<'_>, job: &Job) -> Result<()> {
    let sql = "UPDATE jobs SET state = ?, ready_at = ?, progress = ?, updated_at = ? WHERE id = ?";
    let wait = job.progress.wait.as_ref();
    transaction.prepare_cached(sql)?.execute(params![
        job.progress.state.to_string(),
        wait.map_or(0, |wait| wait.until.as_millisecond()),
        to_json(&job.progress)?,
        job.updated_at.as_millisecond(),
        job.id
    ])?;
    Ok(())
}

/// This runs on the database's thread, outside the job's span, so the line names the job itself.
fn log_state(job: &Job) {
    let progress = &job.progress;
    let cause_of_wait = progress.wait.as_ref().map(|wait| &wait.cause);
    let why = cause_of_wait.or(progress.detail.as_ref());
    tracing::info!(job = job.id, repo = job.origin.repo, state = %progress.state, why);
}

/// The result of a newer review takes the place of the clean ones that still await approval.
fn supersede_older_reviews(transaction: &Transaction<'_>, newer: &Job) -> Result<()> {
    let Some(pull) = SubjectKey::of_review(&newer.origin) else {
        return Ok(());
    };

    for older in jobs_on(transaction, &pull, Kind::Review, u32::MAX)? {
        if older.id < newer.id && older.progress.state == State::AwaitingApproval {
            let why = format!("job {} reviewed a newer revision", newer.id);
            apply(
                transaction,
                Actor::Daemon,
                older.id,
                Event::Superseded { why },
            )?;
        }
    }
    Ok(())
}
