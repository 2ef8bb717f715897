//! Text that wraps and scrolls.

use std::collections::VecDeque;

use unicode_width::UnicodeWidthStr;

use crate::{
    describe::{Line, Tone},
    text::wrap,
};

/// A log keeps this many lines in the console, each of about this many bytes at most.
const LOG_LINES: usize = 10_000;
const LOG_LINE_BYTES: usize = 2048;

#[derive(Default)]
pub struct Pane {
    lines: VecDeque<Line>,
    /// The lines, wrapped to `columns`.
    rows: VecDeque<Line>,
    columns: usize,
    height: usize,
    top: usize,
    /// Stays at the end as lines arrive.
    pub following: bool,
    is_log: bool,
}

impl Pane {
    pub fn log() -> Self {
        Self { following: true, is_log: true, ..Self::default() }
    }

    pub fn resize(&mut self, columns: usize, height: usize) {
        (self.columns, self.height) = (columns, height);
        let lines = std::mem::take(&mut self.lines);
        self.set(lines.into());
    }

    pub fn set(&mut self, lines: Vec<Line>) {
        self.rows = lines.iter().flat_map(|line| rows_of(line, self.columns)).collect();
        self.lines = lines.into();
        self.settle();
    }

    /// Adds safe text, which continues the last line.
    pub fn append(&mut self, text: &str) {
        for (index, piece) in text.split('\n').enumerate() {
            let mut line = Line::new(Tone::Plain, "");
            if let Some(last) = self.lines.pop_back_if(|last| index == 0 && last.text.len() < LOG_LINE_BYTES)
            {
                self.rows.truncate(self.rows.len() - rows_of(&last, self.columns).len());
                line = last;
            }
            line.text += piece;
            for part in wrap(&line.text, LOG_LINE_BYTES) {
                let line = Line { tone: Tone::Plain, text: part.into() };
                self.rows.extend(rows_of(&line, self.columns));
                self.lines.push_back(line);
            }
        }
        let excess = self.lines.len().saturating_sub(LOG_LINES);
        let rows: usize = self.lines.drain(..excess).map(|line| rows_of(&line, self.columns).len()).sum();
        self.rows.drain(..rows);
        self.top = self.top.saturating_sub(rows);
        self.settle();
    }

    pub fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows).min(self.last_top());
        self.following = self.is_log && self.top == self.last_top();
    }

    /// Scrolls to the next or the previous file of a diff.
    pub fn jump(&mut self, forward: bool) {
        let starts_a_file = |index: &usize| {
            self.rows[*index].tone == Tone::Heading && self.rows[*index].text.starts_with("diff --git ")
        };
        let found = if forward {
            (self.top + 1..self.rows.len()).find(starts_a_file)
        } else {
            (0..self.top).rfind(starts_a_file)
        };
        self.top = found.unwrap_or(if forward { self.top } else { 0 }).min(self.last_top());
    }

    pub fn shown(&self) -> impl Iterator<Item = &Line> {
        self.rows.iter().skip(self.top).take(self.height)
    }

    /// The last row that is shown and the number of rows, unless all are shown.
    pub fn position(&self) -> Option<(usize, usize)> {
        (self.rows.len() > self.height).then(|| (self.top + self.height, self.rows.len()))
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    fn last_top(&self) -> usize {
        self.rows.len().saturating_sub(self.height)
    }

    fn settle(&mut self) {
        self.top = if self.following { self.last_top() } else { self.top.min(self.last_top()) };
    }
}

/// A row that continues a line is marked, so that it cannot pass for a line of its own.
pub fn rows_of(line: &Line, columns: usize) -> Vec<Line> {
    let mark = match line.tone {
        Tone::Quoted => "",
        Tone::Added | Tone::Removed => "↪ ",
        _ => "  ",
    };
    let columns = columns.saturating_sub(line.tone.margin().width());
    let columns = if line.text.width() > columns { columns.saturating_sub(mark.width()) } else { columns };
    let rows = wrap(&line.text, columns.max(2)).into_iter().enumerate();
    rows.map(|(index, row)| Line {
        tone: line.tone,
        text: format!("{}{row}", if index > 0 { mark } else { "" }),
    })
    .collect()
}
