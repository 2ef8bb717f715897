//! All that the console knows.

use std::collections::BTreeSet;

use cordon_proto::v1::{DaemonStatus, Decision, Job, RepoStatus};
use jiff::Timestamp;

use crate::{
    audit::Audit,
    list::{AllJobs, Inbox, Rows},
    look::Look,
    open::{OpenJob, Tab},
    overlay::Overlay,
    pane::Pane,
};

#[derive(Default)]
pub struct State {
    pub size: (u16, u16),
    pub look: Look,
    pub now: Timestamp,
    /// Why the daemon cannot be reached. All that is shown is stale meanwhile.
    pub lost: Option<String>,
    pub status: DaemonStatus,
    pub screen: Screen,
    pub inbox: Inbox,
    pub all: AllJobs,
    pub audit: Audit,
    pub marked: BTreeSet<u64>,
    /// The row of the selected repository.
    pub repo: usize,
    /// What is said of the selected repository or, where there is room, of the selected job.
    pub side: Pane,
    /// The job that `side` is about, and when that last changed.
    pub previewed: Option<(u64, i64)>,
    pub open: Option<OpenJob>,
    pub overlay: Option<Overlay>,
    /// What a pane is searched for, in lower case.
    pub sought: String,
    /// The answer to the last key.
    pub notice: Option<Result<String, String>>,
    pub title: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Screen {
    #[default]
    Inbox,
    Jobs,
    Repositories,
    Audit,
}

impl Screen {
    pub const ALL: [Self; 4] = [Self::Inbox, Self::Jobs, Self::Repositories, Self::Audit];
}

impl State {
    pub fn new(size: (u16, u16), look: Look) -> Self {
        Self {
            size,
            look,
            ..Self::default()
        }
    }

    /// The list of jobs that is on the screen.
    pub fn rows(&self) -> Option<&Rows> {
        match self.screen {
            _ if self.open.is_some() => None,
            Screen::Inbox => Some(&self.inbox.rows),
            Screen::Jobs => Some(&self.all.rows),
            Screen::Repositories | Screen::Audit => None,
        }
    }

    /// The job that a key would be about, exactly as it is on the screen.
    pub fn job(&self) -> Option<&Job> {
        self.open
            .as_ref()
            .map_or_else(|| self.rows()?.selected(), OpenJob::job)
    }

    /// The marked jobs for a decision that takes several, or else that one job.
    pub fn targets(&self, decision: Decision) -> Vec<&Job> {
        let several = self.rows().filter(|_| {
            !self.marked.is_empty() && matches!(decision, Decision::Retry | Decision::Discard)
        });
        match several {
            Some(rows) => rows
                .jobs
                .iter()
                .filter(|job| self.marked.contains(&job.id))
                .collect(),
            None => self.job().into_iter().collect(),
        }
    }

    pub fn selected_repo(&self) -> Option<&RepoStatus> {
        self.status
            .repos
            .get(self.repo)
            .filter(|_| self.is_on(Screen::Repositories))
    }

    pub fn is_on(&self, screen: Screen) -> bool {
        self.open.is_none() && self.screen == screen
    }

    pub fn tab(&self) -> Option<Tab> {
        self.open
            .as_ref()
            .filter(|open| open.browser.is_none())
            .map(|open| open.tab)
    }

    pub fn is_held(&self) -> bool {
        self.status.paused || self.status.stopped
    }

    pub fn may_act(&self) -> bool {
        self.lost.is_none() && !self.status.read_only
    }

    /// Each with whose it is.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        let repos = self.status.repos.iter();
        let of_repos = repos.flat_map(|repo| {
            repo.troubles
                .iter()
                .map(|trouble| format!("{}: {trouble}", repo.name))
        });
        self.status.troubles.iter().cloned().chain(of_repos)
    }
}
