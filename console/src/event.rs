//! The events that reach the console from the terminal, the clock and the daemon.

use cordon_proto::v1::{
    BrowseResponse, Change, Chunk, DaemonStatus, Entry, Job, JobDetail, ListJobsRequest,
    ListJobsResponse,
};
use crossterm::event::KeyEvent;
use jiff::Timestamp;

use crate::{
    describe::Line,
    request::{AuditQuery, Source},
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
    /// The daemon accepted an edit, and the job has a new plan.
    Edited(Box<Job>),
    /// An answer has arrived that needs a window of its own.
    Report {
        title: &'static str,
        lines: Vec<Line>,
    },
    /// An answer has arrived that fits in a sentence.
    Notice(Notice),
}

/// A short message at the bottom of the screen. The next key clears it.
pub enum Notice {
    Info(String),
    /// Something was refused, or failed.
    Error(String),
}

impl Notice {
    /// Returns the message, which is not yet safe for a terminal.
    pub fn text(&self) -> &str {
        match self {
            Self::Info(text) | Self::Error(text) => text,
        }
    }
}
