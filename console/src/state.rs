//! All that the console knows.

use cordon_proto::v1::{DaemonStatus, Decision, Job, JobDetail};
use jiff::Timestamp;

use crate::{dialog::Dialog, pane::Pane, text::Decoder};

/// The console lists this many of the newest jobs.
pub const MAX_JOBS: u32 = 1000;
/// Rows that are not a pane's: the header, the notice, the hints, and a job's title and tabs.
pub const CHROME: u16 = 5;

pub struct State {
    pub size: (u16, u16),
    pub now: Timestamp,
    /// Why the daemon cannot be reached. All that is shown is stale meanwhile.
    pub lost: Option<String>,
    pub status: DaemonStatus,
    /// Newest first.
    pub jobs: Vec<Job>,
    /// An id, so that the selection stays on its job when rows move.
    pub selected: Option<u64>,
    pub open: Option<OpenJob>,
    pub dialog: Option<Dialog>,
    pub help: bool,
    /// The answer to the last decision.
    pub notice: Option<Result<String, String>>,
}

pub struct OpenJob {
    pub id: u64,
    pub tab: Tab,
    pub detail: Option<JobDetail>,
    /// In the order of `Tab::ALL`.
    pub panes: [Pane; 5],
    pub log: LogCursor,
    /// The plan whose diff is in its pane, or on its way.
    pub diff_of: Option<String>,
    /// A dialog to open as soon as the detail is here.
    pub pending: Option<Decision>,
}

#[derive(Default)]
pub struct LogCursor {
    pub run: u32,
    /// Absent until the first bytes arrive.
    pub offset: Option<u64>,
    pub decoder: Decoder,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tab {
    Summary,
    Log,
    Diff,
    Plan,
    Review,
}

impl Tab {
    const ALL: [Self; 5] = [Self::Summary, Self::Log, Self::Diff, Self::Plan, Self::Review];

    pub fn of(job: Option<&Job>) -> &'static [Self] {
        if job.is_some_and(|job| job.kind == "review") { &Self::ALL } else { &Self::ALL[..4] }
    }
}

impl State {
    pub fn new(size: (u16, u16)) -> Self {
        Self {
            size,
            now: Timestamp::UNIX_EPOCH,
            lost: None,
            status: DaemonStatus::default(),
            jobs: Vec::new(),
            selected: None,
            open: None,
            dialog: None,
            help: false,
            notice: None,
        }
    }

    /// The job that a decision would be about, exactly as it is on the screen.
    pub fn job(&self) -> Option<&Job> {
        match &self.open {
            Some(open) => open.job(),
            None => self.jobs.get(self.selected_row()?),
        }
    }

    pub fn selected_row(&self) -> Option<usize> {
        self.jobs.iter().position(|job| Some(job.id) == self.selected)
    }

    pub fn page(&self) -> usize {
        self.size.1.saturating_sub(CHROME).into()
    }
}

impl OpenJob {
    pub fn new(id: u64, tab: Tab) -> Self {
        let panes = Tab::ALL.map(|tab| if tab == Tab::Log { Pane::log() } else { Pane::default() });
        Self { id, tab, detail: None, panes, log: LogCursor::default(), diff_of: None, pending: None }
    }

    pub fn job(&self) -> Option<&Job> {
        self.detail.as_ref()?.job.as_ref()
    }

    pub fn pane(&mut self, tab: Tab) -> &mut Pane {
        &mut self.panes[tab as usize]
    }
}
