//! The audit log. It holds only the entries around the selection, and reads more in pages.

use cordon_proto::v1::Entry;

use crate::{
    movement::{TO_START, move_within},
    request::{AuditQuery, Request},
};

/// The most entries that are held in memory.
const MAX_ENTRIES: usize = 2000;
/// The next page is requested when the selection is this near an end of the loaded entries.
const PREFETCH_ROWS: usize = 40;

/// The entries of the Audit screen.
#[derive(Default)]
pub struct AuditLog {
    /// The loaded entries, newest first.
    pub entries: Vec<Entry>,
    /// The index of the selected entry.
    pub row: usize,
    /// The page that is on its way.
    in_flight: Option<AuditQuery>,
    /// The cursor of the newest entry that is known to exist.
    newest: u64,
}

impl AuditLog {
    /// Returns the selected entry, or `None` if no entry is loaded.
    pub fn selected(&self) -> Option<&Entry> {
        self.entries.get(self.row)
    }

    /// Moves the selection. A move to the start has the newest entries read again.
    pub fn move_selection(&mut self, distance: isize) {
        if distance == TO_START {
            *self = Self::default();
        } else {
            self.row = move_within(self.row, distance, self.entries.len());
        }
    }

    /// Records that the daemon has written an entry, so that it is read when it comes into sight.
    pub fn note_new_entry(&mut self, entry: &Entry) {
        self.newest = entry.cursor;
        if self.entries.is_empty() {
            self.in_flight = None;
        }
    }

    /// Returns a request for the page that the list needs, unless one is on its way.
    pub fn next_request(&mut self) -> Option<Request> {
        if self.in_flight.is_some() {
            return None;
        }
        self.in_flight = self.needed_page();
        self.in_flight.map(Request::AuditPage)
    }

    /// Adds a page to the list. The answer to a request that was given up is ignored.
    pub fn receive_page(&mut self, query: AuditQuery, page: Vec<Entry>) {
        // An empty page leaves its query in flight, so that the query is not sent over and over.
        if page.is_empty() || self.in_flight != Some(query) {
            return;
        }
        self.in_flight = None;

        if query.backward {
            self.add_older(page);
        } else {
            self.add_newer(page);
        }
    }

    fn needed_page(&self) -> Option<AuditQuery> {
        let Some(first) = self.entries.first() else {
            return Some(AuditQuery {
                from: None,
                backward: true,
            });
        };
        let last = self.entries.last()?;

        let is_near_top = self.row < PREFETCH_ROWS;
        let is_near_bottom = self.row + PREFETCH_ROWS >= self.entries.len();
        if is_near_top && first.cursor < self.newest {
            Some(AuditQuery {
                from: Some(first.cursor),
                backward: false,
            })
        } else if is_near_bottom && last.cursor > 1 {
            Some(AuditQuery {
                from: Some(last.cursor),
                backward: true,
            })
        } else {
            None
        }
    }

    fn add_older(&mut self, page: Vec<Entry>) {
        self.entries.extend(page);
        self.newest = self.newest.max(self.entries[0].cursor);

        let excess = self.entries.len().saturating_sub(MAX_ENTRIES);
        self.entries.drain(..excess);
        self.row = self.row.saturating_sub(excess);
    }

    /// A selection at the top moves to the newest entry. Any other stays on its own entry.
    fn add_newer(&mut self, page: Vec<Entry>) {
        if self.row > 0 {
            self.row += page.len();
        }
        self.entries.splice(..0, page.into_iter().rev());
        self.entries.truncate(MAX_ENTRIES);
    }
}
