//! Everything that the console knows. `update` changes it, and `view` draws it.

mod all_jobs;
mod audit_log;
mod browser;
mod feed;
mod inbox;
mod job_list;
mod line_reader;
mod live_preview;
mod open_job;
pub mod overlay;
mod pane;
mod report;
mod tab;
mod triage;

use std::collections::BTreeMap;

pub use all_jobs::{AllJobs, FILTERS};
pub use audit_log::AuditLog;
pub use browser::Browser;
use cordon_proto::v1::{DaemonStatus, Decision, Job, JobDetail, RepoStatus};
pub use feed::{Feed, Target};
pub use inbox::{Inbox, MAX_FAILED_JOBS};
use jiff::Timestamp;
pub use job_list::{JobList, MAX_JOBS};
pub use line_reader::patch_lines;
pub use open_job::{OpenJob, work_of};
use overlay::Overlay;
pub use pane::{Pane, Row};
use ratatui::layout::Size;
pub use report::Report;
pub use tab::{Tab, TabContent};
pub use triage::{Group, InboxFilter, InboxOrder, waits};

use crate::{event::Notice, look::Look, request::Work};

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
    pub report: Report,
    /// The row of the selected repository.
    pub repo_row: usize,
    /// The ids of the jobs that are marked to be decided together, each with the work it had then.
    pub marked: BTreeMap<u64, Option<Work>>,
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
    /// The notice that the last tick found, and the time of the first tick that found it.
    pub notice_since: Option<(Notice, Timestamp)>,
}

/// One of the lists at the console's top level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Screen {
    /// The jobs that need a person, those that failed, and those that are running.
    #[default]
    Inbox,
    /// All jobs, newest first.
    Jobs,
    Repositories,
    Audit,
    /// Outcomes and spend.
    Report,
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
            Screen::Repositories | Screen::Audit | Screen::Report => None,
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
    /// An approval, a retry or a discard takes the marked jobs, if any. All else takes the current
    /// job.
    pub fn targets(&self, decision: Decision) -> Vec<&Job> {
        let takes_several = matches!(
            decision,
            Decision::Approve | Decision::Retry | Decision::Discard
        );
        match self.job_list() {
            Some(list) if takes_several && !self.marked.is_empty() => {
                list.jobs.iter().filter(|job| self.is_marked(job)).collect()
            }
            _ => self.current_job().into_iter().collect(),
        }
    }

    /// Returns whether a job is marked, and still has the plan that it was marked with.
    pub fn is_marked(&self, job: &Job) -> bool {
        self.marked.get(&job.id) == Some(&work_of(job))
    }

    /// Removes the cautions that are true of every plan of the job's repository.
    ///
    /// The Repositories screen shows those, so that the ones beside a plan are worth reading.
    pub fn drop_repo_cautions(&self, detail: &mut JobDetail) {
        let name = detail.job.as_ref().map(|job| &job.repo);
        let mut repos = self.status.repos.iter();
        if let Some(repo) = repos.find(|repo| Some(&repo.name) == name) {
            detail.cautions.retain(|it| !repo.cautions.contains(it));
        }
    }

    /// Takes the notice off the screen.
    pub fn clear_notice(&mut self) {
        self.notice = None;
        self.notice_since = None;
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
    pub const ALL: [Self; 5] = [
        Self::Inbox,
        Self::Jobs,
        Self::Repositories,
        Self::Audit,
        Self::Report,
    ];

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
            Self::Report => "Report",
        }
    }
}
