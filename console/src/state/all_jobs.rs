//! The list of all jobs. It holds only the jobs around the selection, and reads more in pages.

use cordon_proto::v1::{Job, ListJobsRequest, ListJobsResponse, State};

use super::job_list::{JobList, MAX_JOBS};
use crate::{
    movement::{TO_END, TO_START},
    request::Request,
};

const PAGE_SIZE: u32 = 100;
/// The next page is requested when the selection is this near an end of the loaded jobs.
const PREFETCH_ROWS: usize = 60;

/// The filters that the operator can choose from. The first one shows every job.
pub const FILTERS: [Filter; 6] = [
    Filter {
        name: "all",
        states: &[],
    },
    Filter {
        name: "for you",
        states: &[State::NeedsAttention, State::AwaitingApproval],
    },
    Filter {
        name: "under way",
        states: &[
            State::Queued,
            State::Preparing,
            State::Running,
            State::Inspecting,
            State::Publishing,
        ],
    },
    Filter {
        name: "failed",
        states: &[State::Failed, State::Killed],
    },
    Filter {
        name: "done",
        states: &[State::Done],
    },
    Filter {
        name: "dropped",
        states: &[State::Discarded, State::Superseded, State::Withdrawn],
    },
];

/// A named set of states that the list can be narrowed to.
pub struct Filter {
    pub name: &'static str,
    /// Empty for any state.
    states: &'static [State],
}

/// The jobs of the Jobs screen that pass its filter and its search.
#[derive(Default)]
pub struct AllJobs {
    /// The loaded jobs, newest first.
    pub list: JobList,
    /// Whether a page has arrived yet.
    pub loaded: bool,
    /// An index into `FILTERS`.
    filter: usize,
    search: String,
    /// Whether the daemon has jobs above those that are loaded.
    has_newer: bool,
    /// Whether the daemon has jobs below those that are loaded.
    has_older: bool,
    /// The page that is to replace the loaded jobs, until it has been requested.
    reload: Option<Page>,
    in_flight: Option<InFlight>,
}

/// Names a page of jobs.
#[derive(Clone, Copy)]
enum Page {
    Newest,
    /// The newest jobs whose ids are below this one.
    Before(u64),
    /// The oldest jobs whose ids are above this one.
    After(u64),
}

/// A request that the daemon has not answered yet.
struct InFlight {
    request: ListJobsRequest,
    /// Whether its page replaces the loaded jobs, rather than adding to them.
    replaces: bool,
    /// The jobs that have changed since it was sent. Its page may lack these changes.
    changed_since: Vec<Job>,
}

impl AllJobs {
    /// Returns the index of the chosen filter in [`FILTERS`].
    pub fn filter(&self) -> usize {
        self.filter
    }

    /// Chooses a filter by its index in [`FILTERS`], and starts again from the newest job.
    pub fn set_filter(&mut self, filter: usize) {
        self.filter = filter;
        self.start_over();
    }

    /// Returns the text that jobs are searched for. It is empty if there is no search.
    pub fn search(&self) -> &str {
        &self.search
    }

    /// Sets the search. If that changes it, the list starts again from the newest job.
    pub fn set_search(&mut self, search: String) {
        if self.search != search {
            self.search = search;
            self.start_over();
        }
    }

    /// Has the jobs around the selection read again.
    pub fn refresh(&mut self) {
        let first_row = self.list.row.saturating_sub(PAGE_SIZE as usize / 2);
        let is_below_newest = first_row > 0 || self.has_newer;
        match self.list.jobs.get(first_row) {
            Some(first) if is_below_newest => self.reload_from(Page::Before(first.id + 1)),
            _ => self.reload_from(Page::Newest),
        }
    }

    /// Moves the selection. A move to an end that is not loaded has that end read.
    pub fn move_selection(&mut self, distance: isize) {
        match distance {
            TO_END if self.has_older => self.reload_from(Page::After(0)),
            TO_START if self.has_newer => self.start_over(),
            _ => self.list.move_selection(distance),
        }
    }

    /// Returns a request for the page that the list needs, unless one is on its way.
    pub fn next_request(&mut self) -> Option<Request> {
        if self.in_flight.is_some() {
            return None;
        }

        let replaces = self.reload.is_some() || !self.loaded;
        let page = if replaces {
            self.reload.take().unwrap_or(Page::Newest)
        } else {
            self.page_near_selection()?
        };

        let request = self.request_for(page);
        self.in_flight = Some(InFlight {
            request: request.clone(),
            replaces,
            changed_since: Vec::new(),
        });
        Some(Request::JobPage(request))
    }

    /// Adds a page to the list. The answer to a request that was given up is ignored.
    pub fn receive_page(&mut self, request: &ListJobsRequest, page: ListJobsResponse) {
        let answered = self.in_flight.take_if(|sent| sent.request == *request);
        let Some(answered) = answered else {
            return;
        };

        let goes_up = request.after.is_some();
        if answered.replaces {
            self.has_newer = request.before.is_some();
            self.has_older = false;
        }
        if goes_up {
            self.has_newer = page.next.is_some();
        } else {
            self.has_older = page.next.is_some();
        }

        self.list.edit(|jobs| {
            if answered.replaces {
                jobs.clear();
            }
            let row = if goes_up { 0 } else { jobs.len() };
            jobs.splice(row..row, page.jobs);
        });
        let jumped_to_oldest = answered.replaces && goes_up;
        if jumped_to_oldest {
            self.list.move_selection(TO_END);
        }
        self.loaded = true;

        for job in &answered.changed_since {
            self.update_job(job);
        }
        self.trim();
    }

    /// Adds, replaces or removes a job that has changed.
    pub fn update_job(&mut self, job: &Job) {
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.changed_since.retain(|known| known.id != job.id);
            in_flight.changed_since.push(job.clone());
        }

        let states = FILTERS[self.filter].states;
        let passes_filter = states.is_empty() || states.contains(&job.state());
        let belongs = passes_filter && job.matches(&self.search);

        let place = self
            .list
            .jobs
            .binary_search_by(|known| job.id.cmp(&known.id));
        self.list.edit(|jobs| match place {
            // A page has already brought a later version.
            Ok(row) if jobs[row].updated_at > job.updated_at => {}
            Ok(row) if belongs => jobs[row] = job.clone(),
            Ok(row) => {
                jobs.remove(row);
            }
            Err(row) => {
                let is_above_loaded = row == 0 && self.has_newer;
                let is_below_loaded = row == jobs.len() && self.has_older;
                if belongs && !is_above_loaded && !is_below_loaded {
                    jobs.insert(row, job.clone());
                }
            }
        });
        self.trim();
    }

    fn start_over(&mut self) {
        self.reload_from(Page::Newest);
        self.list.row = 0;
    }

    fn reload_from(&mut self, page: Page) {
        self.reload = Some(page);
        self.in_flight = None;
    }

    /// Returns the page that comes next, if the selection is near an end of the loaded jobs.
    fn page_near_selection(&self) -> Option<Page> {
        let JobList { jobs, row } = &self.list;
        if self.has_older && row + PREFETCH_ROWS >= jobs.len() {
            Some(jobs.last().map_or(Page::Newest, |job| Page::Before(job.id)))
        } else if self.has_newer && *row < PREFETCH_ROWS {
            Some(Page::After(jobs.first().map_or(0, |job| job.id)))
        } else {
            None
        }
    }

    fn request_for(&self, page: Page) -> ListJobsRequest {
        let states = FILTERS[self.filter].states;
        let mut request = ListJobsRequest {
            limit: PAGE_SIZE,
            before: None,
            after: None,
            states: states.iter().map(|&state| state.into()).collect(),
            search: self.search.clone(),
            brief: true,
            conflicting: false,
        };
        match page {
            Page::Newest => {}
            Page::Before(id) => request.before = Some(id),
            Page::After(id) => request.after = Some(id),
        }
        request
    }

    /// Keeps the list within its limit, by dropping jobs at the end further from the selection.
    fn trim(&mut self) {
        let excess = self.list.jobs.len().saturating_sub(MAX_JOBS);
        if excess == 0 {
            return;
        }

        if self.list.row > MAX_JOBS / 2 {
            self.has_newer = true;
            self.list.edit(|jobs| {
                jobs.drain(..excess);
            });
        } else {
            self.has_older = true;
            self.list.jobs.truncate(MAX_JOBS);
        }
    }
}
