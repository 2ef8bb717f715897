//! The Report screen's choices, and the figures that the daemon gave for them.

use cordon_proto::v1::{ReportRequest, ReportResponse};
use jiff::Timestamp;

use crate::{movement::move_within, request::Request};

/// What the rows can be grouped by: the API's name, and the operator's.
const GROUPINGS: [(&str, &str); 3] = [("repo", "repository"), ("model", "model"), ("kind", "kind")];
/// How many days a report can cover. `None` is all time.
const PERIODS: [Option<i64>; 3] = [None, Some(30), Some(7)];
const MILLISECONDS_PER_DAY: i64 = 86_400_000;

/// Outcomes and spend.
#[derive(Default)]
pub struct Report {
    /// `None` until the daemon has answered for today's choices.
    pub figures: Option<ReportResponse>,
    /// The index of the selected row.
    pub row: usize,
    /// An index into `GROUPINGS`.
    grouping: usize,
    /// An index into `PERIODS`.
    period: usize,
    /// The latest request. Without one, the figures are read as soon as they are in sight.
    asked: Option<ReportRequest>,
    /// Whether a job has changed since that request.
    is_outdated: bool,
}

impl Report {
    /// Returns what the rows are grouped by, such as `repository`.
    pub fn grouping(&self) -> &'static str {
        GROUPINGS[self.grouping].1
    }

    /// Returns how many days the report covers, or `None` for all time.
    pub fn days(&self) -> Option<i64> {
        PERIODS[self.period]
    }

    /// Groups the rows in the next way.
    pub fn next_grouping(&mut self) {
        self.grouping = (self.grouping + 1) % GROUPINGS.len();
        self.start_over();
    }

    /// Covers the next period.
    pub fn next_period(&mut self) {
        self.period = (self.period + 1) % PERIODS.len();
        self.start_over();
    }

    /// Has the figures read again. The old ones stay until the new ones arrive.
    pub fn refresh(&mut self) {
        self.asked = None;
    }

    /// Notes that a job has changed. A busy daemon is not asked again for each change.
    pub fn note_change(&mut self) {
        self.is_outdated = true;
    }

    /// Has the figures read again, if they have arrived and a job has changed since.
    pub fn refresh_if_outdated(&mut self) {
        if self.is_outdated && self.figures.is_some() {
            self.refresh();
        }
    }

    /// Moves the selection, and stops at either end.
    pub fn move_selection(&mut self, distance: isize) {
        let length = self.figures.as_ref().map_or(0, |it| it.rows.len());
        self.row = move_within(self.row, distance, length);
    }

    /// Returns the request for the figures, unless they have been asked for.
    pub fn next_request(&mut self, now: Timestamp) -> Option<Request> {
        if self.asked.is_some() {
            return None;
        }

        let start = |days| now.as_millisecond() - days * MILLISECONDS_PER_DAY;
        let request = ReportRequest {
            since: self.days().map(start),
            by: Some(GROUPINGS[self.grouping].0.into()),
        };
        self.asked = Some(request.clone());
        self.is_outdated = false;
        Some(Request::Figures(request))
    }

    /// Takes the figures, unless they answer a request that was given up.
    pub fn receive(&mut self, request: &ReportRequest, figures: ReportResponse) {
        if self.asked.as_ref() == Some(request) {
            self.figures = Some(figures);
            self.move_selection(0);
        }
    }

    fn start_over(&mut self) {
        self.figures = None;
        self.row = 0;
        self.refresh();
    }
}
