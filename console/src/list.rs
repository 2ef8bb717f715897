//! The inbox, and the list of all jobs. Each keeps its selection on a job, wherever that moves.

use cordon_proto::v1::{Job, ListJobsRequest, ListJobsResponse, State};

use crate::{request::Request, row::stepped};

/// The most that a list holds. All jobs are seen through a window of this size.
pub const MAX_JOBS: usize = 1000;
const PAGE: u32 = 100;
/// The next page is asked for when the selection is this near the window's end.
const NEAR: usize = 60;

pub const IN_THE_INBOX: &[State] = &[
    State::NeedsAttention,
    State::AwaitingApproval,
    State::Preparing,
    State::Running,
    State::Inspecting,
    State::Publishing,
];

pub const FILTERS: [(&str, &[State]); 6] = [
    ("all", &[]),
    ("for you", &[State::NeedsAttention, State::AwaitingApproval]),
    (
        "under way",
        &[
            State::Queued,
            State::Preparing,
            State::Running,
            State::Inspecting,
            State::Publishing,
        ],
    ),
    ("failed", &[State::Failed, State::Killed]),
    ("done", &[State::Done]),
    (
        "dropped",
        &[State::Discarded, State::Superseded, State::Withdrawn],
    ),
];

#[derive(Default)]
pub struct Rows {
    pub jobs: Vec<Job>,
    pub row: usize,
}

impl Rows {
    pub fn selected(&self) -> Option<&Job> {
        self.jobs.get(self.row)
    }

    pub fn step(&mut self, rows: isize) {
        self.row = stepped(self.row, rows, self.jobs.len());
    }

    /// If the selected job leaves, the one that takes its row is selected.
    fn change(&mut self, change: impl FnOnce(&mut Vec<Job>)) {
        let selected = self.selected().map(|job| job.id);
        change(&mut self.jobs);
        self.row = self
            .jobs
            .iter()
            .position(|job| Some(job.id) == selected)
            .unwrap_or(self.row);
        self.step(0);
    }
}

#[derive(Default)]
pub struct Inbox {
    pub rows: Rows,
    pub loaded: bool,
}

impl Inbox {
    pub fn set(&mut self, jobs: Vec<Job>) {
        self.loaded = true;
        self.rows.change(|all| {
            *all = jobs;
            all.sort_by_key(urgency);
        });
    }

    /// Whether the job needs a person, and did not when the inbox last heard of it.
    pub fn is_news(&self, job: &Job) -> bool {
        let waited = self
            .rows
            .jobs
            .iter()
            .any(|known| known.id == job.id && known.needs_a_person());
        job.needs_a_person() && !waited
    }

    pub fn take(&mut self, job: &Job) {
        self.rows.change(|all| {
            all.retain(|known| known.id != job.id);
            if IN_THE_INBOX.contains(&job.state()) {
                all.insert(
                    all.partition_point(|other| urgency(other) < urgency(job)),
                    job.clone(),
                );
                all.truncate(MAX_JOBS);
            }
        });
    }
}

/// A touched boundary comes first, and among equals what has waited longest.
fn urgency(job: &Job) -> (u8, u64) {
    let rank = match job.reason.as_deref() {
        // It lapses if nobody answers.
        _ if !job.held.is_empty() => 0,
        Some(
            "mutation_violation" | "secret_found" | "protected_path" | "unsafe_link"
            | "new_submodule",
        ) => 0,
        Some("budget_exceeded" | "oversized_change" | "runs_lost") => 1,
        Some("question") => 3,
        Some(_) => 2,
        None if job.needs_a_person() => 4,
        None => 5,
    };
    (rank + u8::from(job.held.is_empty()), job.id)
}

#[derive(Default)]
pub struct AllJobs {
    /// Newest first.
    pub rows: Rows,
    /// An index into `FILTERS`.
    pub filter: usize,
    pub search: String,
    has_newer: bool,
    has_older: bool,
    /// Where to start afresh: at the newest, at the oldest, or below an id.
    wanted: Option<Start>,
    pub loaded: bool,
    /// The request on its way, whether its page replaces the window, and the changes that it may lack.
    asked: Option<(ListJobsRequest, bool, Vec<Job>)>,
}

#[derive(Clone, Copy)]
enum Start {
    Newest,
    Oldest,
    Before(u64),
}

impl AllJobs {
    /// For after a change of filter or search.
    pub fn start_over(&mut self) {
        (self.wanted, self.asked, self.rows.row) = (Some(Start::Newest), None, 0);
    }

    /// Reads the rows around the selection again.
    pub fn refresh(&mut self) {
        let first = self.rows.row.saturating_sub(PAGE as usize / 2);
        let above = self
            .rows
            .jobs
            .get(first)
            .filter(|_| first > 0 || self.has_newer);
        (self.wanted, self.asked) = (
            Some(above.map_or(Start::Newest, |job| Start::Before(job.id + 1))),
            None,
        );
    }

    pub fn step(&mut self, rows: isize) {
        match rows {
            isize::MAX if self.has_older => (self.wanted, self.asked) = (Some(Start::Oldest), None),
            _ if rows == -isize::MAX && self.has_newer => self.start_over(),
            _ => self.rows.step(rows),
        }
    }

    pub fn request(&mut self) -> Option<Request> {
        let (Rows { jobs, row }, None) = (&self.rows, &self.asked) else {
            return None;
        };
        let start = self
            .wanted
            .take()
            .or((!self.loaded).then_some(Start::Newest));
        let (before, after) = match start {
            Some(Start::Newest) => (None, None),
            Some(Start::Oldest) => (None, Some(0)),
            Some(Start::Before(id)) => (Some(id), None),
            None if self.has_older && row + NEAR >= jobs.len() => {
                (jobs.last().map(|job| job.id), None)
            }
            None if self.has_newer && *row < NEAR => {
                (None, Some(jobs.first().map_or(0, |job| job.id)))
            }
            None => return None,
        };
        let states = FILTERS[self.filter]
            .1
            .iter()
            .map(|&state| state.into())
            .collect();
        let request = ListJobsRequest {
            limit: PAGE,
            before,
            after,
            states,
            search: self.search.clone(),
            brief: true,
        };
        self.asked = Some((request.clone(), start.is_some(), Vec::new()));
        Some(Request::Page(request))
    }

    pub fn take_page(&mut self, request: &ListJobsRequest, page: ListJobsResponse) {
        let Some((_, replaces, missed)) = self.asked.take_if(|(asked, ..)| asked == request) else {
            return;
        };
        let (upward, more) = (request.after.is_some(), page.next.is_some());
        if replaces {
            (self.has_newer, self.has_older) = (request.before.is_some(), false);
        }
        *(if upward {
            &mut self.has_newer
        } else {
            &mut self.has_older
        }) = more;
        self.rows.change(|jobs| {
            if replaces {
                jobs.clear();
            }
            let at = if upward { 0 } else { jobs.len() };
            jobs.splice(at..at, page.jobs);
        });
        if replaces && upward {
            self.rows.step(isize::MAX);
        }
        self.loaded = true;
        missed.iter().for_each(|job| self.take(job));
        self.trim();
    }

    pub fn take(&mut self, job: &Job) {
        if let Some((_, _, missed)) = &mut self.asked {
            missed.retain(|known| known.id != job.id);
            missed.push(job.clone());
        }
        let states = FILTERS[self.filter].1;
        let fits =
            (states.is_empty() || states.contains(&job.state())) && job.matches(&self.search);
        let (has_newer, has_older) = (self.has_newer, self.has_older);
        self.rows.change(
            |jobs| match jobs.binary_search_by(|known| job.id.cmp(&known.id)) {
                Ok(row) if jobs[row].updated_at > job.updated_at => {}
                Ok(row) if fits => jobs[row] = job.clone(),
                Ok(row) => drop(jobs.remove(row)),
                Err(row) if !fits || row == 0 && has_newer || row == jobs.len() && has_older => {}
                Err(row) => jobs.insert(row, job.clone()),
            },
        );
        self.trim();
    }

    /// Drops from the end that is further from the selection.
    fn trim(&mut self) {
        let excess = self.rows.jobs.len().saturating_sub(MAX_JOBS);
        if excess > 0 && self.rows.row > MAX_JOBS / 2 {
            self.has_newer = true;
            self.rows.change(|jobs| drop(jobs.drain(..excess)));
        } else if excess > 0 {
            self.has_older = true;
            self.rows.jobs.truncate(MAX_JOBS);
        }
    }
}
