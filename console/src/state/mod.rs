//! Everything that the console knows. `update` changes it, and `view` draws it.

mod all_jobs;
mod audit_log;
mod browser;
mod feed;
mod inbox;
mod job_list;
mod line_reader;
mod open_job;
pub mod overlay;
mod pane;
mod tab;

use std::collections::BTreeSet;

pub use all_jobs::{AllJobs, FILTERS};
pub use audit_log::AuditLog;
pub use browser::Browser;
use cordon_proto::v1::{DaemonStatus, Decision, Job, JobDetail, RepoStatus};
pub use feed::{Feed, Target};
pub use inbox::{INBOX_STATES, Inbox};
use jiff::Timestamp;
pub use job_list::{JobList, MAX_JOBS};
pub use open_job::OpenJob;
use overlay::Overlay;
pub use pane::{Pane, Row};
use ratatui::layout::Size;
pub use tab::{Tab, TabContent};

use crate::{event::Notice, look::Look};

/// The whole state of the console.
#[derive(Default)]
pub struct State {
    /// The terminal's size.
    pub size: Size,
    pub look: Look,
    /// The time at the last tick.
    pub now: Timestamp,
    /// The title that the terminal's window was last given.
    pub window_title: String,

    /// Why the daemon cannot be reached. While this is set, all that is shown is stale.
    pub connection_error: Option<String>,
    pub status: DaemonStatus,

    /// The screen that is shown whenever no job is open.
    pub screen: Screen,
    pub inbox: Inbox,
    pub all_jobs: AllJobs,
    pub audit_log: AuditLog,
    /// The row of the selected repository.
    pub repo_row: usize,
    /// The ids of the jobs that are marked, to be retried or discarded together.
    pub marked: BTreeSet<u64>,
    /// The details of the selected repository, audit entry or job.
    pub side_pane: Pane,
    /// The job whose detail was last requested for `side_pane`.
    pub previewed: Option<JobVersion>,

    /// The job that is shown in place of the screen.
    pub open_job: Option<OpenJob>,
    /// The text that the open job's tabs are searched for, in lower case.
    pub tab_search: String,

    pub overlay: Option<Overlay>,
    pub notice: Option<Notice>,
}

/// One of the lists at the console's top level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Screen {
    /// The jobs that need a person, and those that are running.
    #[default]
    Inbox,
    /// All jobs, newest first.
    Jobs,
    Repositories,
    Audit,
}

/// Names a job as it was at one time, so that a preview is read again when the job changes.
#[derive(Clone, Copy, PartialEq)]
pub struct JobVersion {
    pub id: u64,
    pub updated_at: i64,
}

impl State {
    /// Makes the state of a console that has not yet heard from the daemon.
    pub fn new(size: Size, look: Look) -> Self {
        Self {
            size,
            look,
            ..Self::default()
        }
    }

    /// Returns whether this screen is in sight, with no job open over it.
    pub fn is_on(&self, screen: Screen) -> bool {
        self.open_job.is_none() && self.screen == screen
    }

    /// Returns the list of jobs that is in sight, if there is one.
    pub fn job_list(&self) -> Option<&JobList> {
        if self.open_job.is_some() {
            return None;
        }
        match self.screen {
            Screen::Inbox => Some(&self.inbox.list),
            Screen::Jobs => Some(&self.all_jobs.list),
            Screen::Repositories | Screen::Audit => None,
        }
    }

    /// Returns the job that a key acts on, exactly as it is shown: the open or the selected job.
    pub fn current_job(&self) -> Option<&Job> {
        match &self.open_job {
            Some(open) => open.job(),
            None => self.job_list()?.selected(),
        }
    }

    /// Returns the open job's detail, once that has arrived.
    pub fn open_detail(&self) -> Option<&JobDetail> {
        self.open_job.as_ref()?.detail.as_ref()
    }

    /// Returns the jobs that a decision would be about, whether or not they allow it.
    ///
    /// A retry or a discard takes the marked jobs, if any. All else takes the current job.
    pub fn targets(&self, decision: Decision) -> Vec<&Job> {
        let takes_several = matches!(decision, Decision::Retry | Decision::Discard);
        match self.job_list() {
            Some(list) if takes_several && !self.marked.is_empty() => list
                .jobs
                .iter()
                .filter(|job| self.marked.contains(&job.id))
                .collect(),
            _ => self.current_job().into_iter().collect(),
        }
    }

    /// Returns the selected repository, if the Repositories screen is in sight.
    pub fn selected_repo(&self) -> Option<&RepoStatus> {
        if !self.is_on(Screen::Repositories) {
            return None;
        }
        self.status.repos.get(self.repo_row)
    }

    /// Returns the tab that is in sight. The browser of a workspace hides the tabs.
    pub fn tab(&self) -> Option<Tab> {
        let open = self.open_job.as_ref()?;
        open.browser.is_none().then_some(open.tab)
    }

    /// Returns whether the whole queue waits to be resumed, after a pause or a stop-all.
    pub fn is_paused_or_stopped(&self) -> bool {
        self.status.paused || self.status.stopped
    }

    /// Returns whether orders can be given: the daemon is there, and the user is not a viewer.
    pub fn may_act(&self) -> bool {
        self.connection_error.is_none() && !self.status.read_only
    }

    /// Lists the daemon's troubles, and then each repository's after the repository's name.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        let of_repos = self.status.repos.iter().flat_map(|repo| {
            repo.troubles
                .iter()
                .map(|trouble| format!("{}: {trouble}", repo.name))
        });
        self.status.troubles.iter().cloned().chain(of_repos)
    }
}

impl Screen {
    /// Every screen, in the order of their numbers.
    pub const ALL: [Self; 4] = [Self::Inbox, Self::Jobs, Self::Repositories, Self::Audit];

    /// Returns the number of the key that shows the screen.
    pub fn number(self) -> usize {
        self as usize + 1
    }

    /// Returns the name that the row of screens shows.
    pub fn name(self) -> &'static str {
        match self {
            Self::Inbox => "Inbox",
            Self::Jobs => "Jobs",
            Self::Repositories => "Repositories",
            Self::Audit => "Audit",
        }
    }
}
