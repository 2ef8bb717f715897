//! Fills a pane from a file that the daemon holds: a log, a run's evidence or a patch.
//!
//! The file can be of any size. The pane holds one stretch of it, and the feed reads further parts
//! as the operator scrolls, jumps or searches.

use std::sync::atomic::{AtomicU64, Ordering};

use cordon_proto::v1::{ChangedFile, Chunk};

use super::{
    line_reader::{LineReader, file_at},
    pane::Pane,
};
use crate::{
    describe,
    movement::{Direction, TO_END, TO_START},
    request::{FIRST_READ_BYTES, Request, Source},
};

/// How many bytes one request reads.
const READ_BYTES: u64 = 128 << 10;
/// A pane that holds this many lines is full.
const MAX_LINES: usize = 60_000;
/// A pane that holds this much of the file is full.
const MAX_BYTES: u64 = 8 << 20;
/// A full pane makes room when the screen is this near its last line.
const PREFETCH_LINES: usize = 500;

/// Tracks which part of a file is in a pane. Every call must be given the same pane.
pub struct Feed {
    pub source: Source,
    /// The files of a patch, in order. Empty for a log or evidence.
    pub files: Vec<ChangedFile>,
    reader: LineReader,
    /// The ticket of the read that is under way. Chunks with any other ticket are ignored.
    ticket: Option<u64>,
    /// How many bytes of the latest read have yet to arrive.
    bytes_due: u64,
    /// The offset of the next byte to read. `None` until the tail of a log begins to arrive.
    next_offset: Option<u64>,
    /// The file's length, as the latest chunk gave it.
    total_bytes: u64,
    /// Whether a read came back short, which means that the file has ended for good.
    ended: bool,
    /// How many lines at the pane's end show an unfinished line. The next chunk replaces them.
    provisional_lines: usize,
    /// The place to show as soon as it has been read.
    target: Option<Target>,
}

/// A place to go to in a file, by its byte offset.
#[derive(Clone, Copy)]
pub enum Target {
    /// The line with this offset goes to the top of the screen.
    Line(u64),
    /// The line with this offset becomes the current match.
    Match(u64),
}

impl Target {
    fn offset(self) -> u64 {
        match self {
            Self::Line(offset) | Self::Match(offset) => offset,
        }
    }
}

impl Feed {
    /// Clears the pane and starts a feed for it: a log at its tail, and any other at its start.
    pub fn new(source: Source, files: Vec<ChangedFile>, pane: &mut Pane) -> Self {
        let mut feed = Self {
            reader: LineReader::new(&source),
            source,
            files,
            ticket: None,
            bytes_due: 0,
            next_offset: None,
            total_bytes: 0,
            ended: false,
            provisional_lines: 0,
            target: None,
        };
        let from = if feed.is_log() { None } else { Some(0) };
        feed.restart(from, pane);
        feed
    }

    /// Returns a request for the next part, unless one is under way or the pane has no room.
    pub fn next_request(&mut self, pane: &mut Pane) -> Option<Request> {
        if self.ticket.is_some() || self.ended {
            return None;
        }

        if self.is_full(pane) {
            let line_count = pane.lines().len();
            // The target is further on, so all that the pane holds can be passed over.
            if self.target.is_some() {
                pane.show_line(line_count - 1);
            }
            if !is_near_end(pane) {
                return None;
            }
            pane.remove_first(line_count / 2);
        }

        let ticket = new_ticket();
        let is_opening = self.next_offset == Some(0) && self.target.is_none();
        self.ticket = Some(ticket);
        self.bytes_due = if is_opening {
            FIRST_READ_BYTES
        } else {
            READ_BYTES
        };
        Some(Request::Read {
            source: self.source.clone(),
            ticket,
            from: self.next_offset,
            length: self.bytes_due,
        })
    }

    /// Adds a chunk to the pane, if its ticket is this feed's. `None` ends the read.
    pub fn receive(&mut self, ticket: u64, chunk: Option<&Chunk>, pane: &mut Pane) {
        if self.ticket != Some(ticket) {
            return;
        }

        match chunk {
            Some(chunk) => self.add_chunk(chunk, pane),
            None => {
                self.ticket = None;
                self.ended = self.bytes_due > 0;
                self.skip_binary_file();
            }
        }
        self.show_target_if_read(pane);
    }

    /// Gives up the read that a broken connection cut off. The next goes on at the very same byte.
    pub fn resume(&mut self) {
        self.ticket = None;
    }

    /// Scrolls the pane, and has another part of the file read if the move leaves what is loaded.
    pub fn scroll(&mut self, distance: isize, pane: &mut Pane) {
        // Until the target has been read, there is no place to move from.
        let is_relative = !matches!(distance, TO_START | TO_END);
        if self.target.is_some() && is_relative {
            return;
        }
        self.target = None;

        let start = self.start_offset(pane);
        let is_far_from_end = self
            .next_offset
            .is_some_and(|next| next + FIRST_READ_BYTES < self.total_bytes);

        if distance == TO_END && self.is_log() && is_far_from_end {
            self.restart(None, pane);
        } else if distance == TO_START && start > 0 {
            self.restart(Some(0), pane);
        } else if distance < 0 && start > 0 && pane.is_at_top() {
            self.go_to(Target::Line(start - 1), pane);
        } else {
            pane.scroll(distance);
            let reached_end_of_log =
                distance > 0 && self.is_log() && pane.is_at_end() && self.has_read_to_end();
            pane.following = distance == TO_END || reached_end_of_log;
        }
    }

    /// Shows a place in the file: at once if it is loaded, and otherwise when it has been read.
    pub fn go_to(&mut self, target: Target, pane: &mut Pane) {
        let offset = target.offset();
        let loaded = self.start_offset(pane)..self.end_offset();
        if !loaded.contains(&offset) {
            let from = match self.source {
                // A patch can be read only from the start of one of its files.
                Source::Diff { .. } => {
                    file_at(&self.files, offset).map_or(0, |index| self.files[index].offset)
                }
                Source::Log(_) | Source::Evidence(_) => offset.saturating_sub(READ_BYTES / 2),
            };
            self.restart(Some(from), pane);
        }

        self.target = Some(target);
        self.show_target_if_read(pane);
    }

    /// Returns whether the feed is still reading its way to a target.
    pub fn is_loading(&self) -> bool {
        self.target.is_some()
    }

    /// Returns the offset at which the pane's lines stop, if the file goes on in that direction.
    pub fn unloaded_from(&self, direction: Direction, pane: &Pane) -> Option<u64> {
        match direction {
            Direction::Forward => {
                let has_more = self.next_offset.is_some() && !self.has_read_to_end();
                has_more.then(|| self.end_of_whole_lines())
            }
            Direction::Backward => {
                let start = self.start_offset(pane);
                (start > 0).then_some(start)
            }
        }
    }

    /// Returns the index of the file at the top of the screen, or `None` at a diff's overview.
    pub fn current_file(&self, pane: &Pane) -> Option<usize> {
        file_at(&self.files, pane.top_offset()?)
    }

    /// Returns how far into the whole file the screen's last line is. Only the end gives 100.
    pub fn percent(&self, pane: &Pane) -> u64 {
        let shown_up_to = match pane.lines().get(pane.bottom_line() + 1) {
            Some(next_line) => next_line.offset.unwrap_or(0),
            None => self.end_offset(),
        };
        let percent = (shown_up_to * 100).checked_div(self.total_bytes);
        let limit = if pane.is_at_end() { 100 } else { 99 };
        percent.unwrap_or(100).min(limit)
    }

    /// Clears the pane, to read from an offset or, with `None`, to follow the tail of a log.
    fn restart(&mut self, from: Option<u64>, pane: &mut Pane) {
        self.reader = LineReader::new(&self.source);
        self.ticket = None;
        self.next_offset = from;
        self.ended = false;
        self.provisional_lines = 0;

        pane.clear();
        pane.following = from.is_none();
        if from == Some(0) {
            match self.source {
                Source::Diff { .. } => pane.extend(describe::diff_overview(&self.files)),
                Source::Evidence(_) => pane.extend(describe::evidence_preface()),
                Source::Log(_) => {}
            }
        }
    }

    fn add_chunk(&mut self, chunk: &Chunk, pane: &mut Pane) {
        let length = chunk.data.len() as u64;
        self.bytes_due = self.bytes_due.saturating_sub(length);
        self.next_offset = Some(chunk.offset + length);
        self.total_bytes = chunk.total;

        pane.remove_last(self.provisional_lines);
        pane.extend(self.reader.read(&chunk.data, chunk.offset, &self.files));

        let provisional = self.reader.unfinished_lines(self.end_of_whole_lines());
        self.provisional_lines = provisional.len();
        pane.extend(provisional);
    }

    /// Moves on to the next file if a read ended inside a binary one, whose content is not shown.
    fn skip_binary_file(&mut self) {
        let Some(next) = self.next_offset else {
            return;
        };
        let Some(index) = file_at(&self.files, next) else {
            return;
        };

        let file = &self.files[index];
        // A file whose type changed has a part that is text.
        let is_all_binary = file.added.is_none() && file.change != "retyped";
        let heading_is_shown = self.end_of_whole_lines() > file.offset;
        if is_all_binary && heading_is_shown {
            let next_file = self.files.get(index + 1);
            let end_of_file = next_file.map_or(self.total_bytes, |file| file.offset);
            self.next_offset = Some(end_of_file.max(next));
            self.reader.abandon_line();
        }
    }

    fn show_target_if_read(&mut self, pane: &mut Pane) {
        let Some(target) = self.target else {
            return;
        };
        let is_read = target.offset() < self.end_of_whole_lines();
        if !is_read && !self.ended {
            return;
        }

        self.target = None;
        let line = line_at(pane, target.offset());
        match target {
            Target::Line(_) => pane.show_line(line),
            Target::Match(_) => pane.show_match(line),
        }
    }

    fn is_log(&self) -> bool {
        matches!(self.source, Source::Log(_))
    }

    fn is_full(&self, pane: &Pane) -> bool {
        pane.lines().len() >= MAX_LINES || self.end_offset() - self.start_offset(pane) >= MAX_BYTES
    }

    fn has_read_to_end(&self) -> bool {
        self.next_offset
            .is_some_and(|next| next >= self.total_bytes)
    }

    /// Returns the offset of the pane's first line.
    fn start_offset(&self, pane: &Pane) -> u64 {
        match pane.lines().front() {
            // An overview or a preface has no offset, and comes only at the file's start.
            Some(first) => first.offset.unwrap_or(0),
            None => self.end_offset(),
        }
    }

    /// Returns the offset after the last byte that was read.
    fn end_offset(&self) -> u64 {
        self.next_offset.unwrap_or(0)
    }

    fn end_of_whole_lines(&self) -> u64 {
        self.end_offset() - self.reader.unfinished_bytes()
    }
}

/// Returns a ticket that no feed has used before.
fn new_ticket() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn is_near_end(pane: &Pane) -> bool {
    let line_count = pane.lines().len();
    let lines_left = line_count.saturating_sub(pane.top_line());
    pane.is_at_end() || lines_left <= PREFETCH_LINES.min(line_count / 2)
}

/// Returns the index of the first of the pane's lines that came from the file's line at `offset`.
fn line_at(pane: &Pane, offset: u64) -> usize {
    let lines = pane.lines();
    let first_after = lines.partition_point(|line| line.offset <= Some(offset));
    let holder = lines.get(first_after.saturating_sub(1));
    let line_start = holder.and_then(|line| line.offset);
    lines.partition_point(|line| line.offset < line_start)
}
