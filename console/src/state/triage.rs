//! Which jobs the inbox shows, in which groups, and in which order.

use cordon_proto::{
    JobKind, ProofVerdict, Reason,
    v1::{Job, State},
};

/// A part of the inbox, with a heading of its own. The groups are listed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsYou,
    Failed,
    /// The jobs whose pull requests have come to conflict with their bases.
    Conflicting,
    Running,
}

/// Narrows the inbox to some of its jobs.
#[derive(Clone, Default, PartialEq)]
pub enum InboxFilter {
    #[default]
    All,
    /// The jobs that await approval, and have nothing unusual.
    Clean,
    Proven,
    /// The jobs that need attention, or have something unusual.
    Unusual,
    Reviews,
    Failed,
    /// The jobs of the repository with this name.
    Repo(String),
}

/// The order of the jobs within each group.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum InboxOrder {
    #[default]
    Urgency,
    Wait,
    Size,
    Cost,
}

/// Why a job is in the inbox, from the most urgent to the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    BoundaryTouched,
    LimitReached,
    OtherReason,
    Question,
    Usual,
}

impl Group {
    /// Returns the group that a job belongs in, or `None` if it has no place in the inbox.
    pub fn of(job: &Job) -> Option<Self> {
        if job.needs_a_person() {
            return Some(Self::NeedsYou);
        }
        match job.state() {
            State::Failed if job.triage.is_some() => Some(Self::Failed),
            // A revision has the same pull request, and one row is enough.
            State::Done if job.has_a_conflicting_pull() && job.job_kind() == JobKind::Fix => {
                Some(Self::Conflicting)
            }
            State::Preparing | State::Running | State::Inspecting | State::Publishing => {
                Some(Self::Running)
            }
            _ => None,
        }
    }
}

/// Returns whether a job stays in the inbox until somebody deals with it.
pub fn waits(job: &Job) -> bool {
    matches!(Group::of(job), Some(Group::NeedsYou | Group::Failed))
}

impl InboxFilter {
    /// The filters that do not name a repository.
    pub const FIXED: [Self; 6] = [
        Self::All,
        Self::Clean,
        Self::Proven,
        Self::Unusual,
        Self::Reviews,
        Self::Failed,
    ];

    /// Returns the filter's name, which is not yet safe for a terminal.
    pub fn name(&self) -> &str {
        match self {
            Self::All => "all",
            Self::Clean => "clean",
            Self::Proven => "proven",
            Self::Unusual => "unusual",
            Self::Reviews => "reviews",
            Self::Failed => "failed",
            Self::Repo(name) => name,
        }
    }

    /// Returns whether a job is shown. A held write always is, since it lapses with no answer.
    pub(super) fn admits(&self, job: &Job) -> bool {
        let matches = match self {
            Self::All => true,
            Self::Clean => job.state() == State::AwaitingApproval && !is_unusual(job),
            Self::Proven => job.proof_verdict() == Some(ProofVerdict::Proven),
            Self::Unusual => is_unusual(job),
            Self::Reviews => job.job_kind() == JobKind::Review,
            Self::Failed => job.state() == State::Failed,
            Self::Repo(name) => job.repo == *name,
        };
        matches || !job.held.is_empty()
    }
}

impl InboxOrder {
    /// Every order, with the default first.
    pub const ALL: [Self; 4] = [Self::Urgency, Self::Wait, Self::Size, Self::Cost];

    /// Says which job the order puts first.
    pub fn name(self) -> &'static str {
        match self {
            Self::Urgency => "most urgent first",
            Self::Wait => "longest wait first",
            Self::Size => "smallest first",
            Self::Cost => "costliest first",
        }
    }

    /// Returns what to sort a job by. In every order, a held write comes first.
    pub(super) fn key(self, job: &Job) -> impl Ord + use<> {
        let triage = job.triage.as_ref();
        let spend = triage.and_then(|triage| triage.spend.as_ref());
        let measure = match self {
            Self::Urgency => None,
            Self::Wait => triage.map(|it| (it.waiting_since, 0)),
            Self::Size => triage.map(|it| ((it.added + it.removed) as i64, it.files.into())),
            Self::Cost => spend.map(|it| (-it.microdollars(), -it.tokens)),
        };

        let measure = measure.unwrap_or((i64::MAX, 0));
        let urgency = job.attention_reason().map_or(Urgency::Usual, urgency_of);
        (
            Group::of(job),
            job.held.is_empty(),
            measure,
            urgency,
            job.id,
        )
    }
}

fn is_unusual(job: &Job) -> bool {
    let is_flagged = job.triage.as_ref().is_some_and(|it| !it.unusual.is_empty());
    is_flagged || job.reason.is_some() || job.proof_verdict() == Some(ProofVerdict::Weakened)
}

fn urgency_of(reason: Reason) -> Urgency {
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
