//! Lines that scroll. Only those on the screen are ever wrapped, so a long text costs no more than a short one.

use std::{collections::VecDeque, ops::Range};

use unicode_width::UnicodeWidthStr;

use crate::{describe::Line, look::spelled_out, text::wrap};

/// How many lines stay in sight above a match.
const CONTEXT: usize = 2;

#[derive(Default)]
pub struct Pane {
    lines: VecDeque<Line>,
    /// A line, and a row of it.
    top: (usize, usize),
    columns: usize,
    height: usize,
    /// Stays at the end as lines arrive.
    pub following: bool,
    /// With wrapping off, how many characters are out of sight on the left.
    pub unwrapped: Option<usize>,
    /// The line of the current match.
    pub hit: Option<usize>,
    /// Characters outside ASCII are spelled out.
    pub ascii: bool,
}

/// A part of a line that fits the screen.
pub struct Row {
    pub line: usize,
    pub is_first: bool,
    pub bytes: Range<usize>,
}

impl Pane {
    pub fn of(lines: Vec<Line>) -> Self {
        Self {
            lines: lines.into(),
            ..Self::default()
        }
    }

    pub fn resize(&mut self, columns: usize, height: usize) {
        if columns != self.columns {
            self.top.1 = 0;
        }
        (self.columns, self.height) = (columns, height);
        if self.following {
            self.top = self.last_top();
        }
    }

    /// Replaces the text, and keeps the place.
    pub fn set(&mut self, lines: Vec<Line>) {
        let top = self.top;
        self.clear();
        self.extend(lines);
        self.top = top.min(self.last_top());
    }

    pub fn clear(&mut self) {
        (self.lines, self.top, self.hit) = Default::default();
    }

    pub fn extend(&mut self, lines: Vec<Line>) {
        let ascii = self.ascii;
        self.lines.extend(lines.into_iter().map(|line| {
            if ascii && !line.text.is_ascii() {
                Line {
                    text: spelled_out(&line.text),
                    ..line
                }
            } else {
                line
            }
        }));
    }

    pub fn drop_last(&mut self, count: usize) {
        self.lines.truncate(self.lines.len().saturating_sub(count));
    }

    /// Drops up to this many lines from above the screen.
    pub fn drop_first(&mut self, count: usize) {
        let count = count.min(self.top.0).min(self.lines.len());
        self.lines.drain(..count);
        self.top.0 -= count;
        self.hit = self.hit.and_then(|hit| hit.checked_sub(count));
    }

    pub fn lines(&self) -> &VecDeque<Line> {
        &self.lines
    }

    pub fn height(&self) -> usize {
        self.height
    }

    pub fn top(&self) -> usize {
        self.top.0
    }

    pub fn is_at_top(&self) -> bool {
        self.top == (0, 0)
    }

    pub fn is_at_end(&self) -> bool {
        self.top >= self.last_top()
    }

    pub fn show(&mut self, line: usize) {
        (self.top, self.following) = ((line, 0), false);
    }

    pub fn show_match(&mut self, line: usize) {
        self.show(line);
        self.top = self.above((line, 0), CONTEXT);
        self.hit = Some(line);
    }

    pub fn scroll(&mut self, rows: isize) {
        let end = self.last_top().max(self.top);
        self.top = match rows {
            isize::MAX => end,
            ..=0 if rows == -isize::MAX => (0, 0),
            ..=0 => self.above(self.top, rows.unsigned_abs()),
            _ => self
                .positions()
                .nth(rows.unsigned_abs())
                .map_or(end, |position| position.min(end)),
        };
        self.hit = None;
    }

    /// The nearest such line after or before `from`.
    pub fn nearest(
        &self,
        from: usize,
        forward: bool,
        wanted: impl Fn(&Line) -> bool,
    ) -> Option<usize> {
        let wanted = |index: &usize| wanted(&self.lines[*index]);
        if forward {
            (from + 1..self.lines.len()).find(wanted)
        } else {
            (0..from.min(self.lines.len())).rfind(wanted)
        }
    }

    /// Goes to the next match, which at first may be anywhere on the screen. `text` is in lower case.
    pub fn find(&mut self, text: &str, forward: bool) -> bool {
        let matches = |line: &Line| line.text.to_ascii_lowercase().contains(text);
        let found = match self.hit {
            Some(hit) => self.nearest(hit, forward, matches),
            None if forward => {
                (self.top.0..self.lines.len()).find(|index| matches(&self.lines[*index]))
            }
            None => self.nearest(self.last_shown() + 1, false, matches),
        };
        found.inspect(|line| self.show_match(*line)).is_some()
    }

    pub fn shown(&self) -> impl Iterator<Item = Row> {
        (self.top.0..self.lines.len())
            .flat_map(|line| self.rows(line))
            .skip(self.top.1)
            .take(self.height)
    }

    pub fn last_shown(&self) -> usize {
        self.shown().last().map_or(self.top.0, |row| row.line)
    }

    /// How many rows all of it takes at this width.
    pub fn height_at(&self, columns: usize) -> usize {
        self.lines
            .iter()
            .map(|line| wrapped(line, columns).len())
            .sum()
    }

    fn rows(&self, line: usize) -> Vec<Row> {
        let text = &self.lines[line].text;
        let pieces = match self.unwrapped {
            Some(hidden) => Vec::from(
                [text
                    .char_indices()
                    .nth(hidden)
                    .map_or(text.len(), |(at, _)| at)]
                .map(|from| from..text.len()),
            ),
            None => wrapped(&self.lines[line], self.columns),
        };
        pieces
            .into_iter()
            .enumerate()
            .map(|(index, bytes)| Row {
                line,
                is_first: index == 0,
                bytes,
            })
            .collect()
    }

    fn positions(&self) -> impl Iterator<Item = (usize, usize)> {
        (self.top.0..self.lines.len())
            .flat_map(|line| (0..self.rows(line).len()).map(move |row| (line, row)))
            .skip(self.top.1)
    }

    fn above(&self, (mut line, mut row): (usize, usize), mut rows: usize) -> (usize, usize) {
        line = line.min(self.lines.len());
        while rows > row && line > 0 {
            rows -= row;
            line -= 1;
            row = self.rows(line).len();
        }
        (line, row.saturating_sub(rows))
    }

    fn last_top(&self) -> (usize, usize) {
        self.above((self.lines.len(), 0), self.height.max(1))
    }
}

/// Every row but the first has a margin, so that it cannot pass for a line of its own.
fn wrapped(line: &Line, columns: usize) -> Vec<Range<usize>> {
    let room = |is_first| columns.saturating_sub(line.margin(is_first).width()).max(2);
    let (mut rows, mut from) = (Vec::new(), 0);
    loop {
        let to = from + wrap(&line.text[from..], room(from == 0)).len();
        rows.push(from..to);
        if to == line.text.len() {
            return rows;
        }
        from = to;
    }
}
