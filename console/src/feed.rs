//! A window onto a file that the daemon holds: a log, a run's evidence or a patch. It reads parts as they are needed.

use std::sync::atomic::{AtomicU64, Ordering};

use cordon_proto::v1::{ChangedFile, Chunk};

use crate::{
    describe::{self, DiffReader, Line, Tone},
    pane::Pane,
    request::{Request, Source},
    text::Decoder,
};

/// What one request reads.
const PART: u64 = 128 << 10;
/// What a text opens with, so that a long one opens as quickly as a short one.
pub const FIRST_PART: u64 = 8 << 10;
/// The window holds about this much.
const MAX_LINES: usize = 60_000;
const MAX_BYTES: u64 = 8 << 20;
/// A full window moves on when the screen is this near its end.
const NEAR: usize = 500;

pub struct Feed {
    pub source: Source,
    /// Of a patch.
    pub files: Vec<ChangedFile>,
    /// Names the request that is being answered, so that what is left of an earlier one is ignored.
    ticket: Option<u64>,
    /// The offset of what comes next. Absent until a log's tail has begun to arrive.
    next: Option<u64>,
    total: u64,
    /// How much of the current part has yet to come.
    owed: u64,
    ended: bool,
    /// The start of a line whose end has not come, and how many lines of the pane show it meanwhile.
    pending: (Vec<u8>, usize),
    /// The pending bytes continue a line that was too long.
    continues: bool,
    /// It is not known yet where a line starts.
    adrift: bool,
    diff: DiffReader,
    /// An offset to show once it is here, and whether it is a match.
    sought: Option<(u64, bool)>,
}

impl Feed {
    pub fn new(source: Source, files: Vec<ChangedFile>, pane: &mut Pane) -> Self {
        let next = (!matches!(source, Source::Log { .. })).then_some(0);
        let mut feed = Self {
            source,
            files,
            ticket: None,
            next,
            total: 0,
            owed: 0,
            ended: false,
            pending: Default::default(),
            continues: false,
            adrift: false,
            diff: DiffReader::default(),
            sought: None,
        };
        feed.restart(next, pane);
        feed
    }

    /// The next part, if the pane has room for it.
    pub fn request(&mut self, pane: &mut Pane) -> Option<Request> {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        if self.ticket.is_some() || self.ended {
            return None;
        }
        let count = pane.lines().len();
        if count >= MAX_LINES || self.next.unwrap_or(0) - self.start(pane) >= MAX_BYTES {
            if self.sought.is_some() {
                pane.show(count - 1);
            }
            if !pane.is_at_end() && count - pane.top().min(count) > NEAR.min(count / 2) {
                return None;
            }
            pane.drop_first(count / 2);
        }
        let ticket = *self.ticket.insert(TICKETS.fetch_add(1, Ordering::Relaxed));
        self.owed = if self.next == Some(0) && self.sought.is_none() {
            FIRST_PART
        } else {
            PART
        };
        Some(Request::Read {
            source: self.source.clone(),
            ticket,
            from: self.next,
            length: self.owed,
        })
    }

    pub fn take(&mut self, ticket: u64, chunk: Option<&Chunk>, pane: &mut Pane) {
        if self.ticket != Some(ticket) {
            return;
        }
        let (mut bytes, provisional) = std::mem::take(&mut self.pending);
        pane.drop_last(provisional);
        match chunk {
            Some(chunk) => {
                bytes.extend(&chunk.data);
                self.owed = self.owed.saturating_sub(chunk.data.len() as u64);
                (self.next, self.total) =
                    (Some(chunk.offset + chunk.data.len() as u64), chunk.total);
            }
            None => (self.ticket, self.ended) = (None, self.owed > 0),
        }
        let (mut at, mut rest) = (self.next.unwrap_or(0) - bytes.len() as u64, &bytes[..]);
        while let Some(piece) = self.piece(rest) {
            // A window that starts anywhere starts in the middle of a line.
            if !std::mem::take(&mut self.adrift) || at == 0 {
                pane.extend(self.lines(piece, at));
            }
            self.continues = !piece.ends_with(b"\n");
            (at, rest) = (at + piece.len() as u64, &rest[piece.len()..]);
        }
        let unfinished = match self.source {
            Source::Log { .. } if !rest.is_empty() => self.lines(rest, at),
            _ => Vec::new(),
        };
        self.pending = (rest.into(), unfinished.len());
        pane.extend(unfinished);
        if chunk.is_none() {
            self.skip_binary();
        }
        self.settle(pane);
    }

    /// After the connection broke, reading goes on at the very byte where it stopped.
    pub fn resume(&mut self) {
        self.ticket = None;
    }

    pub fn scroll(&mut self, rows: isize, pane: &mut Pane) {
        let (start, is_a_log) = (self.start(pane), matches!(self.source, Source::Log { .. }));
        // Until the place that was asked for is here, there is nothing to move from.
        if self.sought.is_some() && rows.unsigned_abs() < isize::MAX as usize {
            return;
        }
        self.sought = None;
        match rows {
            isize::MAX
                if is_a_log && self.next.is_some_and(|next| next + FIRST_PART < self.total) =>
            {
                self.restart(None, pane)
            }
            ..0 if start > 0 && rows == -isize::MAX => self.restart(Some(0), pane),
            ..0 if start > 0 && pane.is_at_top() => self.go_to(start - 1, false, pane),
            _ => {
                pane.scroll(rows);
                pane.following = rows == isize::MAX
                    || rows > 0 && is_a_log && pane.is_at_end() && self.has_the_end();
            }
        }
    }

    /// Shows the line that holds this offset.
    pub fn go_to(&mut self, offset: u64, is_a_match: bool, pane: &mut Pane) {
        if !(self.start(pane)..self.next.unwrap_or(0)).contains(&offset) {
            // A patch can be read only from the start of one of its files.
            let from = match self.source {
                Source::Diff { .. } => self
                    .file_at(offset)
                    .map_or(0, |index| self.files[index].offset),
                _ => offset.saturating_sub(PART / 2),
            };
            self.restart(Some(from), pane);
        }
        self.sought = Some((offset, is_a_match));
        self.settle(pane);
    }

    /// Where a search of the rest starts, if the window is not all there is in that direction.
    pub fn beyond(&self, forward: bool, pane: &Pane) -> Option<u64> {
        if forward {
            self.next
                .filter(|_| !self.has_the_end())
                .map(|next| next - self.pending.0.len() as u64)
        } else {
            Some(self.start(pane)).filter(|start| *start > 0)
        }
    }

    fn file_at(&self, offset: u64) -> Option<usize> {
        self.files
            .partition_point(|file| file.offset <= offset)
            .checked_sub(1)
    }

    /// The file at the top of the screen, unless that still shows the list of files.
    pub fn current_file(&self, pane: &Pane) -> Option<usize> {
        self.file_at(pane.lines().get(pane.top())?.at?)
    }

    /// How far the screen's last line is into the whole.
    pub fn percent(&self, pane: &Pane) -> u64 {
        let after = pane
            .lines()
            .get(pane.last_shown() + 1)
            .map_or(self.next, |line| line.at);
        (after.unwrap_or(0) * 100)
            .checked_div(self.total)
            .unwrap_or(100)
            .min(if pane.is_at_end() { 100 } else { 99 })
    }

    pub fn is_loading(&self) -> bool {
        self.sought.is_some()
    }

    /// Nothing of a binary file's content is shown, so none of it need be read.
    fn skip_binary(&mut self) {
        let Some(index) = self.next.and_then(|next| self.file_at(next)) else {
            return;
        };
        let (file, next) = (&self.files[index], self.next.unwrap_or(0));
        // A change of type has a part that is text.
        if file.added.is_none()
            && file.change != "retyped"
            && next - self.pending.0.len() as u64 > file.offset
        {
            self.next = Some(
                self.files
                    .get(index + 1)
                    .map_or(self.total, |after| after.offset)
                    .max(next),
            );
            (self.pending, self.continues) = Default::default();
        }
    }

    fn has_the_end(&self) -> bool {
        self.next.is_some_and(|next| next >= self.total)
    }

    fn start(&self, pane: &Pane) -> u64 {
        pane.lines()
            .front()
            .map_or(self.next, |line| line.at)
            .unwrap_or(0)
    }

    fn restart(&mut self, from: Option<u64>, pane: &mut Pane) {
        pane.clear();
        pane.following = from.is_none();
        (
            self.ticket,
            self.ended,
            self.pending,
            self.continues,
            self.diff,
        ) = Default::default();
        (self.next, self.adrift) = (from, !matches!(self.source, Source::Diff { .. }));
        match self.source {
            Source::Diff { .. } if from == Some(0) => pane.extend(describe::overview(&self.files)),
            Source::Evidence { .. } if from == Some(0) => pane.extend(describe::evidence_preface()),
            _ => {}
        }
    }

    fn settle(&mut self, pane: &mut Pane) {
        let read = self.next.unwrap_or(0) - self.pending.0.len() as u64;
        if let Some((offset, is_a_match)) = self
            .sought
            .take_if(|(offset, _)| *offset < read || self.ended)
        {
            let lines = pane.lines();
            let at = lines
                .get(
                    lines
                        .partition_point(|line| line.at <= Some(offset))
                        .saturating_sub(1),
                )
                .and_then(|line| line.at);
            let first = lines.partition_point(|line| line.at < at);
            if is_a_match {
                pane.show_match(first)
            } else {
                pane.show(first)
            }
        }
    }

    /// A whole line, or as much of a very long one as is shown in one piece.
    fn piece<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let longest = if matches!(self.source, Source::Evidence { .. }) {
            1 << 20
        } else {
            4096
        };
        let end = bytes
            .iter()
            .take(longest)
            .position(|&byte| byte == b'\n')
            .map(|at| at + 1);
        let starts_a_character = |at: &usize| bytes[*at] & 0xc0 != 0x80;
        let cut = || {
            (bytes.len() > longest).then(|| {
                (longest - 3..=longest)
                    .rfind(starts_a_character)
                    .unwrap_or(longest)
            })
        };
        end.or_else(cut).map(|end| &bytes[..end])
    }

    fn lines(&mut self, piece: &[u8], at: u64) -> Vec<Line> {
        let mut lines = match self.source {
            Source::Log { .. } => {
                let mut decoder = Decoder::default();
                let text = decoder.push(piece) + &decoder.finish();
                text.split_terminator('\n')
                    .map(|text| Line::new(Tone::Plain, text))
                    .collect()
            }
            Source::Evidence { .. } if self.continues => Vec::new(),
            Source::Evidence { .. } => describe::evidence(piece, false),
            Source::Diff { .. } => {
                let file = self
                    .file_at(at)
                    .map(|index| &self.files[index])
                    .filter(|file| file.offset == at);
                self.diff.read(piece, self.continues, file)
            }
        };
        lines.iter_mut().for_each(|line| line.at = Some(at));
        lines
    }
}
