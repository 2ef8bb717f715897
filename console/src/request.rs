//! The requests that the console makes of the daemon.

use cordon_proto::v1;

use crate::movement::Direction;

/// How many bytes a file opens with, so that a long file opens as quickly as a short one.
pub const FIRST_READ_BYTES: u64 = 8 << 10;

/// A request to the daemon. `link` sends it, and its answer comes back as an event.
#[derive(Debug, PartialEq)]
pub enum Request {
    /// Get the detail of the job with this id.
    Detail(u64),
    /// Get the details of the marked jobs, to approve them.
    MarkedDetails(Vec<u64>),
    /// Get the detail of the job with this id, and the start of its patch.
    Glance(u64),
    /// Get what the worker of the job with this id has changed so far.
    Preview(u64),
    /// Get the figures for the Report screen.
    Figures(v1::ReportRequest),
    /// Get a page of the list of all jobs.
    JobPage(v1::ListJobsRequest),
    /// Read a part of a file.
    Read {
        source: Source,
        /// Tells this read's chunks from those of an earlier read.
        ticket: u64,
        /// The offset to start at. `None` reads a log from near its end.
        from: Option<u64>,
        length: u64,
    },
    /// Find the nearest match in a file, starting at the offset `from`.
    Search {
        source: Source,
        text: String,
        from: u64,
        direction: Direction,
    },
    /// Get a file or directory of a quarantined workspace.
    Browse { job: u64, path: Vec<u8> },
    /// Ask why an issue or a pull request was, or was not, taken.
    Why { repo: String, number: u64 },
    /// Get a page of the audit log.
    AuditPage(AuditQuery),
    /// End every read, because the open job was closed.
    StopReading,
    /// Replace the text of a plan.
    Edit(v1::EditRequest),
    /// Carry out an order. The text is what the operator typed in its dialog: a note or a reason.
    Order(Order, Option<String>),
}

/// A change that the operator has told the daemon to make.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// Approve the plan with this digest.
    Approve {
        job: u64,
        plan: String,
    },
    /// Approve each of these plans. None is an override.
    ApproveEach(Vec<Work>),
    Retry {
        jobs: Vec<u64>,
        /// Whether the workers go on from their last changes.
        continue_work: bool,
    },
    Discard(Vec<u64>),
    Kill(u64),
    Replan(u64),
    /// Move a change onto today's base.
    Rebase {
        work: Work,
        /// Whether a conflict queues a run, in which the agent resolves it.
        resolve: bool,
    },
    /// Have a new job merge the base into the open pull request of this job.
    BringUpToDate(u64),
    /// Post a worker's question, as the plan with this digest.
    Ask(Work),
    /// Let a job go on with the stranger's answer that has this id.
    TakeAnswer {
        job: u64,
        answer: String,
    },
    /// Make a plan of unfinished work.
    Propose(Work),
    /// Make a new plan that lacks one part.
    Drop(Work, Part),
    /// Let a job reach a destination that it was denied.
    Allow {
        job: u64,
        destination: String,
    },
    /// Pause or resume a repository or, with `None`, the whole queue.
    SetPaused {
        repo: Option<String>,
        paused: bool,
    },
    Poll,
    StopAll,
    /// Send or refuse the held write with the id `request`.
    Answer {
        job: u64,
        request: String,
        send: bool,
    },
}

/// Names a job's plan, or its unfinished work, as it was on the screen.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub job: u64,
    pub digest: String,
}

/// A part of a job's work that can be dropped.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// The file at this path.
    File(String),
    /// The hunk at this offset of the patch.
    Hunk(u64),
    /// A review's finding, counted from 1.
    Finding(u32),
}

impl Order {
    /// Lists the jobs that wait for a person no longer, once the order is carried out.
    pub fn settles(&self) -> Vec<u64> {
        match self {
            Self::Approve { job, .. } | Self::TakeAnswer { job, .. } => vec![*job],
            Self::Ask(work) => vec![work.job],
            Self::ApproveEach(plans) => plans.iter().map(|plan| plan.job).collect(),
            Self::Retry { jobs, .. } | Self::Discard(jobs) => jobs.clone(),
            Self::Rebase { work, resolve } if *resolve => vec![work.job],
            _ => Vec::new(),
        }
    }
}

/// A file that the daemon holds, and that the console reads in parts.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// What a step printed.
    Log(StepId),
    /// What the gateway saw of a step.
    Evidence(StepId),
    /// The patch of the plan with this digest.
    Diff {
        plan: String,
        /// Whether the patch starts from the attempt before, rather than from the base.
        since_last: bool,
    },
}

/// Names one step of one run of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct StepId {
    pub job: u64,
    pub run: u32,
    /// The step's name, or `None` for the agent's step.
    pub name: Option<String>,
    /// The service of that step whose log is meant, in place of the step's own.
    pub service: Option<String>,
}

/// Names a page of the audit log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AuditQuery {
    /// The cursor that the page starts next to. `None` starts at an end of the log.
    pub from: Option<u64>,
    /// Whether the page goes toward older entries.
    pub backward: bool,
}
