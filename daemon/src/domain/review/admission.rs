//! Which revisions of a pull request are reviewed, and for how long a review is wanted.

use std::time::Duration;

use jiff::Timestamp;

use crate::domain::{
    facts::Pull,
    ids::JobId,
    job::{Event, Job, Kind, Reason, State},
};

/// A pull request that was never reviewed is left alone if nothing has happened to it for this long.
const DEAD_AFTER_DAYS: u64 = 14;
/// How many runs one author's forks get within `FORK_WINDOW`, counting those that wait.
pub const FORK_RUNS: u32 = 6;
/// Each may hold a whole `disk` until somebody decides.
pub const FORKS_IN_QUARANTINE: usize = 10;
pub const FORK_WINDOW: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy, Debug)]
pub struct ReviewPolicy {
    pub enabled: bool,
    pub forks: Forks,
    pub comment: CommentStyle,
    /// The most that is fetched from a fork.
    pub max_fork_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum CommentStyle {
    Sticky,
    PerRevision,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Forks {
    Off,
    On,
    OnRequest,
}

pub const FORKS_ARE_OFF: &str = "it comes from a fork, and `review_forks` is off";

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// This revision has its job.
    Covered,
    /// Its job was dropped before it posted anything, and is wanted again.
    Reopen(JobId),
    New,
    Skip(String),
}

/// Only the `latest` job counts, so a head that returns to an earlier commit is reviewed again.
pub fn admit(pull: &Pull, latest: Option<&Job>, policy: ReviewPolicy, now: Timestamp) -> Admission {
    let same = latest.filter(|job| job.progress.base == pull.revision);
    let dropped = |job: &&Job| {
        matches!(job.progress.state, State::Withdrawn | State::Superseded)
            && job.progress.gate.writes == 0
            && !job.progress.gateway.wrote_outside
    };
    let asked = same.is_some_and(|job| !job.origin.commands.is_empty());
    match same {
        Some(job) if !dropped(&job) => Admission::Covered,
        _ if pull.fork && policy.forks == Forks::Off => Admission::Skip(FORKS_ARE_OFF.into()),
        _ if pull.fork && policy.forks == Forks::OnRequest && !asked => Admission::Skip(
            "it comes from a fork, and waits for a writer to comment `/cordon review`".into(),
        ),
        _ if pull.draft => Admission::Skip("it is a draft".into()),
        Some(job) => Admission::Reopen(job.id),
        None if is_dead(pull, now) && latest.is_none() => Admission::Skip(format!(
            "nothing has happened to it for {DEAD_AFTER_DAYS} days. A push or a comment brings it back"
        )),
        None => Admission::New,
    }
}

pub fn is_dead(pull: &Pull, now: Timestamp) -> bool {
    pull.issue
        .updated_at
        .is_some_and(|at| at < now - Duration::from_secs(DEAD_AFTER_DAYS * 24 * 60 * 60))
}

/// The event that ends a review or a revision that is no longer wanted. A review that has started outlives a push.
pub fn revocation(job: &Job, pull: Option<&Pull>, policy: ReviewPolicy) -> Option<Event> {
    let withdrawn = |why: &str| Some(Event::Withdrawn { why: why.into() });
    let superseded = |why: &str| Some(Event::Superseded { why: why.into() });
    let (revision, asked) = (&job.progress.base, !job.origin.commands.is_empty());
    let unusable = job.progress.gate.plan.is_none()
        && matches!(
            job.progress.reason,
            Some(Reason::UnusableCommit | Reason::Stale)
        );
    let unstarted = unusable || matches!(job.progress.state, State::Queued | State::Preparing);
    match pull.filter(|pull| pull.issue.open) {
        // An author must not be able to clear a quarantine, by a push or by closing and reopening.
        _ if job.progress.is_quarantined() => None,
        Some(_) if job.origin.kind == Kind::Revise => None,
        _ if !policy.enabled && job.origin.kind == Kind::Review => withdrawn("`review` is off"),
        _ if job.origin.is_fork() && policy.forks == Forks::Off => {
            withdrawn("`review_forks` is off")
        }
        _ if job.origin.is_fork() && policy.forks == Forks::OnRequest && !asked => {
            withdrawn("no writer has asked for it")
        }
        None => withdrawn("the pull request was closed"),
        Some(pull) if pull.revision.branch != revision.branch => {
            superseded("the pull request has another base branch")
        }
        Some(pull) if unstarted && pull.revision.commit != revision.commit => {
            superseded("a newer revision was pushed")
        }
        Some(pull) if unstarted && pull.draft && !asked => {
            withdrawn("the pull request is a draft again")
        }
        Some(_) => None,
    }
}
