//! Which revisions of a pull request are reviewed, and for how long a review is wanted.

use std::time::Duration;

use jiff::Timestamp;

use crate::domain::{
    facts::Pull,
    ids::JobId,
    job::{Job, Reason, State},
    transition::Event,
};

/// A pull request that was never reviewed is left alone if nothing has happened to it for this long.
const DEAD_AFTER_DAYS: u64 = 14;
/// How many runs one author's forks get within `FORK_WINDOW`, counting those that wait.
pub const FORK_RUNS: u32 = 6;
pub const FORK_WINDOW: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy, Debug)]
pub struct ReviewPolicy {
    pub enabled: bool,
    pub forks: bool,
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
            && job.progress.writes == 0
            && !job.progress.wrote_outside
    };
    let dead = pull
        .issue
        .updated_at
        .is_some_and(|at| at < now - Duration::from_secs(DEAD_AFTER_DAYS * 24 * 60 * 60));
    match same {
        Some(job) if !dropped(&job) => Admission::Covered,
        _ if pull.fork && !policy.forks => {
            Admission::Skip("it comes from a fork, and `review_forks` is off".into())
        }
        _ if pull.draft => Admission::Skip("it is a draft".into()),
        Some(job) => Admission::Reopen(job.id),
        None if dead && latest.is_none() => Admission::Skip(format!(
            "nothing has happened to it for {DEAD_AFTER_DAYS} days. A push or a comment brings it back"
        )),
        None => Admission::New,
    }
}

/// The event that ends a review that is no longer wanted. One that has started outlives a push.
pub fn revocation(job: &Job, pull: Option<&Pull>, policy: ReviewPolicy) -> Option<Event> {
    let withdrawn = |why: &str| Some(Event::Withdrawn { why: why.into() });
    let superseded = |why: &str| Some(Event::Superseded { why: why.into() });
    let revision = &job.progress.base;
    let unusable = job.progress.plan.is_none()
        && matches!(job.progress.reason, Some(Reason::UnusableCommit | Reason::Stale));
    let unstarted = unusable || matches!(job.progress.state, State::Queued | State::Preparing);
    match pull.filter(|pull| pull.issue.open) {
        // An author must not be able to clear a quarantine, by a push or by closing and reopening.
        _ if job.progress.is_quarantined() => None,
        _ if !policy.enabled => withdrawn("`review` is off"),
        _ if job.origin.is_fork() && !policy.forks => withdrawn("`review_forks` is off"),
        None => withdrawn("the pull request was closed"),
        Some(pull) if pull.revision.branch != revision.branch => {
            superseded("the pull request has another base branch")
        }
        Some(pull) if unstarted && pull.revision.commit != revision.commit => {
            superseded("a newer revision was pushed")
        }
        Some(pull) if unstarted && pull.draft => withdrawn("the pull request is a draft again"),
        Some(_) => None,
    }
}
