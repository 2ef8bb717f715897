//! What reaches the console: from the terminal, the clock and the daemon.

use cordon_proto::v1::{
    BrowseResponse, Change, Chunk, DaemonStatus, Entry, Job, JobDetail, ListJobsRequest,
    ListJobsResponse,
};
use crossterm::event::KeyEvent;
use jiff::Timestamp;

use crate::{describe::Line, request::Source};

pub enum Event {
    Key(KeyEvent),
    Paste(String),
    Resized(u16, u16),
    Tick(Timestamp),
    /// With the inbox's jobs.
    Connected(Vec<Job>),
    Lost(String),
    Status(DaemonStatus),
    Changed(Box<Change>),
    Page(ListJobsRequest, ListJobsResponse),
    Detail(Box<JobDetail>),
    /// A piece of the part with this ticket, or its end.
    Read(u64, Option<Chunk>),
    Found(Source, Option<u64>),
    Browsed {
        job: u64,
        path: Vec<u8>,
        found: BrowseResponse,
    },
    /// With its title.
    Answer(&'static str, Vec<Line>),
    Audited((Option<u64>, bool), Vec<Entry>),
    Edited(Box<Job>),
    Notice(Result<String, String>),
}
