//! The audit log, newest first, through a window.

use cordon_proto::v1::Entry;

use crate::{request::Request, row::stepped};

const MAX_ENTRIES: usize = 2000;
const NEAR: usize = 40;

#[derive(Default)]
pub struct Audit {
    pub entries: Vec<Entry>,
    pub row: usize,
    /// Where the page that is on its way starts.
    asked: Option<(Option<u64>, bool)>,
    /// The newest entry that is known to exist.
    newest: u64,
}

impl Audit {
    pub fn selected(&self) -> Option<&Entry> {
        self.entries.get(self.row)
    }

    pub fn step(&mut self, rows: isize) {
        self.row = stepped(self.row, rows, self.entries.len());
        if rows == -isize::MAX {
            *self = Self::default();
        }
    }

    pub fn note(&mut self, entry: &Entry) {
        self.newest = entry.cursor;
        self.asked.take_if(|_| self.entries.is_empty());
    }

    pub fn request(&mut self) -> Option<Request> {
        let (from, backward) = match (self.entries.first(), self.entries.last()) {
            _ if self.asked.is_some() => return None,
            (Some(first), _) if first.cursor < self.newest && self.row < NEAR => {
                (Some(first.cursor), false)
            }
            (_, Some(last)) if last.cursor > 1 && self.row + NEAR >= self.entries.len() => {
                (Some(last.cursor), true)
            }
            (None, _) => (None, true),
            _ => return None,
        };
        self.asked = Some((from, backward));
        Some(Request::Audit { from, backward })
    }

    /// At the top the selection stays on the newest entry, and anywhere else on its own.
    pub fn take(&mut self, asked: (Option<u64>, bool), page: Vec<Entry>) {
        // After an empty page, there is no more to ask for until something changes.
        if page.is_empty() || self.asked.take_if(|waiting| *waiting == asked).is_none() {
            return;
        }
        if asked.1 {
            self.entries.extend(page);
            let excess = self.entries.len().saturating_sub(MAX_ENTRIES);
            self.newest = self.newest.max(self.entries[0].cursor);
            self.entries.drain(..excess);
            self.row = self.row.saturating_sub(excess);
        } else {
            self.row += if self.row > 0 { page.len() } else { 0 };
            self.entries.splice(..0, page.into_iter().rev());
            self.entries.truncate(MAX_ENTRIES);
        }
    }
}
