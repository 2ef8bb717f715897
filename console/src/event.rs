//! The events that reach the console from the terminal, the clock and the daemon.

use cordon_proto::v1::{
    BrowseResponse, Change, Chunk, DaemonStatus, Entry, Job, JobDetail, ListJobsRequest,
    ListJobsResponse, PreviewResponse, ReportRequest, ReportResponse,
};
use crossterm::event::KeyEvent;
use jiff::Timestamp;

use crate::{
    describe::Line,
    request::{AuditQuery, Source, Work},
};

/// Something that happened. Only an event changes the console's state.
///
/// An answer repeats what was asked, because the state may have moved on by the time it arrives.
pub enum Event {
    Key(KeyEvent),
    /// Text was pasted, or arrived too fast to have been typed. It never acts as keys.
    Paste(String),
    /// The terminal now has this many columns and rows.
    Resized(u16, u16),
    /// The console has the terminal again. The notice says how the shell ended.
    ShellEnded(Notice),
    /// The clock was read.
    Tick(Timestamp),

    /// The daemon was reached, for the first time or again. These are the inbox's jobs.
    Connected(Vec<Job>),
    /// The daemon cannot be reached, for this reason.
    Disconnected(String),
    /// The daemon's status has changed.
    Status(DaemonStatus),
    /// The daemon wrote an audit entry.
    Changed(Box<Change>),

    /// A page of the list of all jobs has arrived.
    JobPage(ListJobsRequest, ListJobsResponse),
    /// A job's detail has arrived.
    Detail(Box<JobDetail>),
    /// The details of the marked jobs have arrived.
    MarkedDetails(Vec<JobDetail>),
    /// A job's detail has arrived for the side pane, with the start of its patch.
    Glance(Box<JobDetail>, Vec<u8>),
    /// The changes so far of the job with this id have arrived, or the reason that they cannot.
    Previewed(u64, Result<PreviewResponse, String>),
    /// The figures for the Report screen have arrived.
    Figures(ReportRequest, ReportResponse),
    /// A chunk has arrived for the read with this ticket. `None` ends that read.
    Read(u64, Option<Chunk>),
    /// A search by the daemon has ended, with the offset of its match if there is one.
    Searched(Source, Option<u64>),
    /// A file or directory of a quarantined workspace has arrived.
    Browsed {
        job: u64,
        path: Vec<u8>,
        response: BrowseResponse,
    },
    /// A page of the audit log has arrived.
    AuditPage(AuditQuery, Vec<Entry>),
    /// The daemon accepted a change to a job's work. The job has a new plan, or is checked for one.
    Reworked(Box<Job>),
    /// A rebase met a conflict. The sentence names the files.
    Conflicted(Work, String),
    /// The daemon accepted a decision after which these jobs wait no longer. The sentence says so.
    Decided(Vec<u64>, String),
    /// An answer has arrived that needs a window of its own.
    Report {
        title: &'static str,
        lines: Vec<Line>,
    },
    /// An answer has arrived that fits in a sentence.
    Notice(Notice),
}

/// A short message at the bottom of the screen. The next key clears it, and so does time.
#[derive(Clone, PartialEq)]
pub enum Notice {
    Info(String),
    /// The daemon is at work on an order. This stays until the order's result replaces it.
    Working,
    /// Something was refused, or failed.
    Error(String),
}

impl Notice {
    /// Returns the message, which is not yet safe for a terminal.
    pub fn text(&self) -> &str {
        match self {
            Self::Info(text) | Self::Error(text) => text,
            Self::Working => "Working on it…",
        }
    }
}
