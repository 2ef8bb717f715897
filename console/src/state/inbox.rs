//! The inbox: the jobs that need a person, most urgent first, and then the running jobs.

use cordon_proto::{
    Reason,
    v1::{Job, State},
};

use super::job_list::{JobList, MAX_JOBS};

/// The states of the jobs that the inbox lists.
pub const INBOX_STATES: &[State] = &[
    State::NeedsAttention,
    State::AwaitingApproval,
    State::Preparing,
    State::Running,
    State::Inspecting,
    State::Publishing,
];

/// The jobs of the Inbox screen, in the order in which to look at them.
#[derive(Default)]
pub struct Inbox {
    pub list: JobList,
    /// Whether the daemon has sent the jobs yet.
    pub loaded: bool,
}

/// Why a job is in the inbox, from the most urgent to the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// A held write lapses if nobody answers it.
    HeldWrite,
    BoundaryTouched,
    LimitReached,
    OtherReason,
    Question,
    AwaitingApproval,
    Running,
}

impl Inbox {
    /// Replaces all the jobs, after the console has connected.
    pub fn replace(&mut self, mut jobs: Vec<Job>) {
        jobs.sort_by_key(sort_key);
        self.list.edit(|listed| *listed = jobs);
        self.loaded = true;
    }

    /// Returns whether a job needs a person now, and did not when the inbox last heard of it.
    pub fn newly_needs_a_person(&self, job: &Job) -> bool {
        let mut listed = self.list.jobs.iter();
        let did_before = listed.any(|known| known.id == job.id && known.needs_a_person());
        job.needs_a_person() && !did_before
    }

    /// Adds, moves or removes a job that has changed.
    pub fn update_job(&mut self, job: &Job) {
        self.list.edit(|jobs| {
            jobs.retain(|known| known.id != job.id);
            if INBOX_STATES.contains(&job.state()) {
                let row = jobs.partition_point(|other| sort_key(other) < sort_key(job));
                jobs.insert(row, job.clone());
                jobs.truncate(MAX_JOBS);
            }
        });
    }
}

/// Sorts the most urgent job first, and among equals the oldest.
fn sort_key(job: &Job) -> (Urgency, u64) {
    (urgency(job), job.id)
}

fn urgency(job: &Job) -> Urgency {
    if !job.held.is_empty() {
        return Urgency::HeldWrite;
    }
    match job.attention_reason() {
        Some(reason) => urgency_of(&reason),
        None if job.needs_a_person() => Urgency::AwaitingApproval,
        None => Urgency::Running,
    }
}

fn urgency_of(reason: &Reason) -> Urgency {
    match reason {
        Reason::MutationViolation
        | Reason::SecretFound
        | Reason::ProtectedPath
        | Reason::UnsafeLink
        | Reason::NewSubmodule => Urgency::BoundaryTouched,
        Reason::BudgetExceeded | Reason::OversizedChange | Reason::RunsLost => {
            Urgency::LimitReached
        }
        Reason::StrangerOnHost
        | Reason::UnusableCommit
        | Reason::PublishRefused
        | Reason::Stale
        | Reason::TierLowered
        | Reason::WroteOutside
        | Reason::VerifyFailed
        | Reason::Unknown(_) => Urgency::OtherReason,
        Reason::Question => Urgency::Question,
    }
}
