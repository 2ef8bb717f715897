//! Which revisions of a pull request are reviewed, and for how long a review is wanted.

use std::time::Duration;

use jiff::Timestamp;

use crate::domain::{
    facts::Pull,
    ids::JobId,
    job::{
        event::Event,
        kind::Kind,
        record::Job,
        state::{Reason, State},
    },
};

/// How many runs one author's forks get within `FORK_WINDOW`, counting those that wait.
pub const FORK_RUNS: u32 = 6;
/// The time over which `FORK_RUNS` is counted.
pub const FORK_WINDOW: Duration = Duration::from_secs(60 * 60);
/// How many jobs of forks may be in quarantine. Each may hold a whole `disk` until it is decided.
pub const FORKS_IN_QUARANTINE: usize = 10;
/// The reason that a fork's pull request is skipped while `review_forks` is off.
pub const FORKS_ARE_OFF: &str = "it comes from a fork, and `review_forks` is off";
/// A pull request that was never reviewed is left alone once it has been idle for this long.
const DEAD_AFTER_DAYS: u64 = 14;

/// What a repository's config says about reviews.
#[derive(Clone, Copy, Debug)]
pub struct ReviewPolicy {
    pub enabled: bool,
    pub forks: Forks,
    pub comment: CommentStyle,
    /// The most that is fetched from a fork.
    pub max_fork_bytes: u64,
}

/// Where the reviews of one pull request are posted.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum CommentStyle {
    /// Each review replaces the text of one comment.
    Sticky,
    /// Each review adds a comment.
    PerRevision,
}

/// Whether pull requests from forks are reviewed.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Forks {
    Off,
    On,
    /// A fork is reviewed once a writer comments `/cordon review`.
    OnRequest,
}

/// What to do about the present revision of a pull request.
#[derive(Debug, PartialEq)]
pub enum Admission {
    /// The revision has its job already.
    Covered,
    /// The revision's job was dropped before it posted anything, and is wanted again.
    Reopen(JobId),
    /// The revision needs a new job.
    New,
    /// The revision is not reviewed, for this reason.
    Skip(String),
}

/// Decides whether the present revision of `pull` gets a review.
///
/// Only the `latest` job counts, so a head that returns to an earlier commit is reviewed again.
pub fn admit(pull: &Pull, latest: Option<&Job>, policy: ReviewPolicy, now: Timestamp) -> Admission {
    let revisions_job = latest.filter(|job| job.progress.base == pull.revision);
    if revisions_job.is_some_and(|job| !was_dropped_unseen(job)) {
        return Admission::Covered;
    }

    if pull.fork {
        match policy.forks {
            Forks::Off => return Admission::Skip(FORKS_ARE_OFF.into()),
            Forks::OnRequest if !revisions_job.is_some_and(was_asked_for) => {
                let why =
                    "it comes from a fork, and waits for a writer to comment `/cordon review`";
                return Admission::Skip(why.into());
            }
            Forks::OnRequest | Forks::On => {}
        }
    }
    if pull.draft {
        return Admission::Skip("it is a draft".into());
    }

    if let Some(job) = revisions_job {
        return Admission::Reopen(job.id);
    }
    if latest.is_none() && is_dead(pull, now) {
        return Admission::Skip(format!(
            "nothing has happened to it for {DEAD_AFTER_DAYS} days. \
             A push or a comment brings it back"
        ));
    }
    Admission::New
}

/// Returns true if the pull request has been idle for too long to get its first review.
pub fn is_dead(pull: &Pull, now: Timestamp) -> bool {
    let longest_idle = Duration::from_secs(DEAD_AFTER_DAYS * 24 * 60 * 60);
    let updated_at = pull.issue.updated_at;
    updated_at.is_some_and(|at| at < now - longest_idle)
}

/// Returns the event that ends a review or a revision, if it is no longer wanted.
///
/// A review that has started outlives a push. `pull` is `None` if the forge no longer has it.
pub fn withdrawal(job: &Job, pull: Option<&Pull>, policy: ReviewPolicy) -> Option<Event> {
    let withdrawn = |why: &str| Some(Event::Withdrawn { why: why.into() });
    let superseded = |why: &str| Some(Event::Superseded { why: why.into() });
    let open_pull = pull.filter(|pull| pull.issue.open);

    // An author must not be able to clear a quarantine, by a push or by closing and reopening.
    if job.progress.is_quarantined() {
        return None;
    }
    if job.origin.kind == Kind::Revise && open_pull.is_some() {
        return None;
    }
    if let Some(why) = objection_of_config(job, policy) {
        return withdrawn(why);
    }

    let Some(pull) = open_pull else {
        return withdrawn("the pull request was closed");
    };
    let reviewed = &job.progress.base;
    if pull.revision.branch != reviewed.branch {
        return superseded("the pull request has another base branch");
    }

    if has_started(job) {
        return None;
    }
    if pull.revision.commit != reviewed.commit {
        return superseded("a newer revision was pushed");
    }
    if pull.draft && !was_asked_for(job) {
        return withdrawn("the pull request is a draft again");
    }
    None
}

/// Returns a message if today's config would not have made the job.
fn objection_of_config(job: &Job, policy: ReviewPolicy) -> Option<&'static str> {
    if job.origin.kind == Kind::Review && !policy.enabled {
        return Some("`review` is off");
    }
    if !job.origin.is_fork() {
        return None;
    }
    match policy.forks {
        Forks::Off => Some("`review_forks` is off"),
        Forks::OnRequest if !was_asked_for(job) => Some("no writer has asked for it"),
        Forks::OnRequest | Forks::On => None,
    }
}

/// A job that stopped because its commit could not be used counts as not started.
fn has_started(job: &Job) -> bool {
    let progress = &job.progress;
    let is_before_the_agent = matches!(progress.state, State::Queued | State::Preparing);
    let is_unusable = matches!(
        progress.reason,
        Some(Reason::UnusableCommit | Reason::Stale)
    );
    let stopped_without_a_plan = is_unusable && progress.gate.plan.is_none();
    !is_before_the_agent && !stopped_without_a_plan
}

/// Returns true if the job was withdrawn or superseded before it wrote anything anywhere.
fn was_dropped_unseen(job: &Job) -> bool {
    matches!(job.progress.state, State::Withdrawn | State::Superseded)
        && job.progress.gate.writes == 0
        && !job.progress.gateway.wrote_outside
}

fn was_asked_for(job: &Job) -> bool {
    !job.origin.commands.is_empty()
}
