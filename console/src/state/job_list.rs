//! A list of jobs whose selection stays on its job when the rows move.

use cordon_proto::v1::Job;

use crate::movement::move_within;

/// The most jobs that a list holds in memory.
pub const MAX_JOBS: usize = 1000;

/// The rows of the inbox, or of the list of all jobs.
#[derive(Default)]
pub struct JobList {
    pub jobs: Vec<Job>,
    /// The index of the selected job.
    pub row: usize,
}

impl JobList {
    /// Returns the selected job, or `None` if the list is empty.
    pub fn selected(&self) -> Option<&Job> {
        self.jobs.get(self.row)
    }

    /// Selects a job, if it is in the list.
    pub fn select(&mut self, id: u64) {
        let row = self.jobs.iter().position(|job| job.id == id);
        self.row = row.unwrap_or(self.row);
    }

    /// Moves the selection, and stops at either end.
    pub fn move_selection(&mut self, distance: isize) {
        self.row = move_within(self.row, distance, self.jobs.len());
    }

    /// Changes the jobs, and then finds the selected job again.
    ///
    /// If the selected job has left the list, the job that takes its row is selected.
    pub(super) fn edit(&mut self, change: impl FnOnce(&mut Vec<Job>)) {
        let selected = self.selected().map(|job| job.id);
        change(&mut self.jobs);

        let last_row = self.jobs.len().saturating_sub(1);
        let new_row = self.jobs.iter().position(|job| Some(job.id) == selected);
        self.row = new_row.unwrap_or(self.row.min(last_row));
    }
}
