//! The inbox: the jobs that need a person, then those that failed, and then the running jobs.

use cordon_proto::v1::Job;

use super::{
    job_list::{JobList, MAX_JOBS},
    triage::{Group, InboxFilter, InboxOrder, waits},
};

/// The most failed jobs that the inbox holds. It keeps the newest.
pub const MAX_FAILED_JOBS: usize = 200;

/// The jobs of the Inbox screen, in the order in which to look at them.
#[derive(Default)]
pub struct Inbox {
    /// The jobs that pass the filter.
    pub list: JobList,
    /// Whether the daemon has sent the jobs yet.
    pub loaded: bool,
    /// Every job of the inbox, whatever the filter.
    jobs: Vec<Job>,
    filter: InboxFilter,
    order: InboxOrder,
}

impl Inbox {
    /// Replaces all the jobs, after the console has connected.
    pub fn replace(&mut self, jobs: Vec<Job>) {
        self.jobs = jobs;
        self.loaded = true;
        self.refill();
    }

    /// Returns whether a job needs a person now, and did not when the inbox last heard of it.
    pub fn newly_needs_a_person(&self, job: &Job) -> bool {
        let mut known = self.jobs.iter();
        let did_before = known.any(|known| known.id == job.id && known.needs_a_person());
        job.needs_a_person() && !did_before
    }

    /// Adds, moves or removes a job that has changed.
    pub fn update_job(&mut self, job: &Job) {
        self.jobs.retain(|known| known.id != job.id);
        self.jobs.push(job.clone());
        self.refill();
    }

    /// Returns the chosen filter.
    pub fn filter(&self) -> &InboxFilter {
        &self.filter
    }

    /// Chooses a filter, and selects the first job.
    pub fn set_filter(&mut self, filter: InboxFilter) {
        self.filter = filter;
        self.refill();
        self.list.row = 0;
    }

    /// Returns the chosen order.
    pub fn order(&self) -> InboxOrder {
        self.order
    }

    /// Chooses an order, and selects the first job.
    pub fn set_order(&mut self, order: InboxOrder) {
        self.order = order;
        self.refill();
        self.list.row = 0;
    }

    /// Selects the first waiting job after the job `after`, and goes on from the top if need be.
    ///
    /// The jobs in `skip` are passed over. Returns false if no other job waits.
    pub fn select_next_waiting(&mut self, after: Option<u64>, skip: &[u64]) -> bool {
        let jobs = &self.list.jobs;
        let place = jobs.iter().position(|job| Some(job.id) == after);
        let start = place.map_or(self.list.row, |row| row + 1);

        let mut rows = (start..jobs.len()).chain(0..start);
        let next = rows.find(|&row| waits(&jobs[row]) && !skip.contains(&jobs[row].id));
        self.list.row = next.unwrap_or(self.list.row);
        next.is_some()
    }

    /// Drops the jobs that do not belong, or that there is no room for, and lists the rest.
    fn refill(&mut self) {
        // Going through the jobs newest first keeps the newest of those that failed.
        self.jobs.sort_by_key(|job| std::cmp::Reverse(job.id));
        let mut failed = 0;
        self.jobs.retain(|job| match Group::of(job) {
            Some(Group::Failed) => {
                failed += 1;
                failed <= MAX_FAILED_JOBS
            }
            Some(Group::NeedsYou | Group::Conflicting | Group::Running) => true,
            None => false,
        });
        self.jobs
            .sort_by_cached_key(|job| InboxOrder::Urgency.key(job));
        self.jobs.truncate(MAX_JOBS + MAX_FAILED_JOBS);

        let admitted = self.jobs.iter().filter(|job| self.filter.admits(job));
        let mut shown: Vec<_> = admitted.cloned().collect();
        shown.sort_by_cached_key(|job| self.order.key(job));
        self.list.edit(|listed| *listed = shown);
    }
}
