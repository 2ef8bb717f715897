//! Text that scrolls.
//!
//! A line of the text wraps into one or more rows of the screen. Only the lines in sight are ever
//! wrapped, so a long text costs no more to show than a short one.

use std::{collections::VecDeque, ops::Range};

use unicode_width::UnicodeWidthStr;

use crate::{
    describe::Line,
    movement::{Direction, TO_END, TO_START},
    text::{ascii_only, wrap},
};

/// How many rows stay in sight above a match.
const ROWS_ABOVE_MATCH: usize = 2;

/// Lines of text, and the part of them that is in sight.
#[derive(Default)]
pub struct Pane {
    lines: VecDeque<Line>,
    /// The first row that is in sight.
    top: Position,
    width: usize,
    height: usize,
    /// With wrapping off, how many characters are out of sight on the left. `None` wraps.
    hidden_on_left: Option<usize>,
    /// Whether characters outside ASCII are spelled out.
    ascii: bool,
    /// Whether the pane stays at the end as lines arrive.
    pub following: bool,
    /// The index of the line that the search stopped at.
    pub current_match: Option<usize>,
}

/// The part of a line that one row of the screen shows.
pub struct Row {
    /// The index of the line in its pane.
    pub line: usize,
    /// Whether this is the line's first row.
    pub is_first: bool,
    /// The part of the line's text.
    pub bytes: Range<usize>,
}

/// Names a row by its line, and by its index among that line's rows.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    line: usize,
    row: usize,
}

impl Position {
    fn start_of(line: usize) -> Self {
        Self { line, row: 0 }
    }
}

impl Pane {
    /// Makes a pane that holds these lines.
    pub fn of(lines: Vec<Line>) -> Self {
        Self {
            lines: lines.into(),
            ..Self::default()
        }
    }

    /// Makes an empty pane. With `ascii`, it spells out other characters in the lines it is given.
    pub fn empty(ascii: bool) -> Self {
        Self {
            ascii,
            ..Self::default()
        }
    }

    /// Returns all the lines, including those out of sight.
    pub fn lines(&self) -> &VecDeque<Line> {
        &self.lines
    }

    /// Replaces the lines, and keeps the scroll position as far as they reach.
    pub fn replace(&mut self, lines: Vec<Line>) {
        let top = self.top;
        self.clear();
        self.extend(lines);
        self.top = top.min(self.top_at_end());
    }

    /// Removes every line. The size, and whether the pane wraps and follows, stay as they are.
    pub fn clear(&mut self) {
        self.lines = VecDeque::new();
        self.top = Position::default();
        self.current_match = None;
    }

    /// Adds lines at the end.
    pub fn extend(&mut self, lines: Vec<Line>) {
        for mut line in lines {
            if self.ascii && !line.text.is_ascii() {
                line.text = ascii_only(&line.text);
            }
            self.lines.push_back(line);
        }
    }

    /// Removes up to `count` lines from the end.
    pub fn remove_last(&mut self, count: usize) {
        self.lines.truncate(self.lines.len().saturating_sub(count));
    }

    /// Removes up to `count` lines from the start, but only lines that are above the screen.
    pub fn remove_first(&mut self, count: usize) {
        let count = count.min(self.top.line).min(self.lines.len());
        self.lines.drain(..count);
        self.top.line -= count;
        self.current_match = self.current_match.and_then(|line| line.checked_sub(count));
    }

    /// Sets the size of the pane's area. A pane that follows also moves to its end.
    pub fn resize(&mut self, width: usize, height: usize) {
        // At another width, the top line wraps into other rows.
        if width != self.width {
            self.top.row = 0;
        }
        self.width = width;
        self.height = height;

        if self.following {
            self.top = self.top_at_end();
        }
    }

    /// Returns how many rows the pane's area has.
    pub fn height(&self) -> usize {
        self.height
    }

    /// Counts the rows that all the lines would take at this width. It wraps every line.
    pub fn rows_needed(&self, width: usize) -> usize {
        let rows = |line| wrap_line(line, width).len();
        self.lines.iter().map(rows).sum()
    }

    /// Returns the rows that are in sight, from the top.
    pub fn visible_rows(&self) -> impl Iterator<Item = Row> {
        (self.top.line..self.lines.len())
            .flat_map(|line| self.rows_of(line))
            .skip(self.top.row)
            .take(self.height)
    }

    /// Returns the index of the first line in sight.
    pub fn top_line(&self) -> usize {
        self.top.line
    }

    /// Returns the index of the last line in sight.
    pub fn bottom_line(&self) -> usize {
        let last_row = self.visible_rows().last();
        last_row.map_or(self.top.line, |row| row.line)
    }

    /// Returns where the first line in sight is in its file, if it came from one.
    pub fn top_offset(&self) -> Option<u64> {
        self.lines.get(self.top.line)?.offset
    }

    /// Returns whether the very first row is in sight.
    pub fn is_at_top(&self) -> bool {
        self.top == Position::default()
    }

    /// Returns whether no row is left below the screen.
    pub fn is_at_end(&self) -> bool {
        self.top >= self.top_at_end()
    }

    /// Scrolls by a number of rows, and forgets the current match.
    pub fn scroll(&mut self, distance: isize) {
        // A jump can have left the top beyond where scrolling would stop.
        let end = self.top_at_end().max(self.top);
        let rows = distance.unsigned_abs();
        self.top = match distance {
            TO_START => Position::default(),
            TO_END => end,
            ..=0 => self.position_above(self.top, rows),
            1.. => self.position_below_top(rows).unwrap_or(end).min(end),
        };
        self.current_match = None;
    }

    /// Puts a line at the top of the screen, and stops following.
    pub fn show_line(&mut self, line: usize) {
        self.top = Position::start_of(line);
        self.following = false;
    }

    /// Makes a line the current match, and puts it near the top of the screen.
    pub fn show_match(&mut self, line: usize) {
        self.show_line(line);
        self.top = self.position_above(self.top, ROWS_ABOVE_MATCH);
        self.current_match = Some(line);
    }

    /// Returns whether long lines wrap, rather than being cut at the edge.
    pub fn wraps(&self) -> bool {
        self.hidden_on_left.is_none()
    }

    /// Switches wrapping on or off. The same line stays at the top.
    pub fn toggle_wrap(&mut self) {
        self.hidden_on_left = if self.wraps() { Some(0) } else { None };
        self.top.row = 0;
    }

    /// Moves the text sideways by a number of characters, if wrapping is off.
    pub fn scroll_sideways(&mut self, distance: isize) {
        if let Some(hidden) = &mut self.hidden_on_left {
            *hidden = hidden.saturating_add_signed(distance);
        }
    }

    /// Returns the nearest wanted line before or after the line `from`, which itself is left out.
    pub fn nearest_line(
        &self,
        from: usize,
        direction: Direction,
        is_wanted: impl Fn(&Line) -> bool,
    ) -> Option<usize> {
        let is_wanted = |index: &usize| is_wanted(&self.lines[*index]);
        match direction {
            Direction::Forward => (from + 1..self.lines.len()).find(is_wanted),
            Direction::Backward => (0..from.min(self.lines.len())).rfind(is_wanted),
        }
    }

    /// Returns the next line that has `text`, which must be in lower case.
    ///
    /// The search goes on from the current match. Without one, it includes every line in sight.
    pub fn next_match(&self, text: &str, direction: Direction) -> Option<usize> {
        let matches = |line: &Line| line.text.to_ascii_lowercase().contains(text);
        match (self.current_match, direction) {
            (Some(current), _) => self.nearest_line(current, direction, matches),
            (None, Direction::Forward) => {
                (self.top.line..self.lines.len()).find(|index| matches(&self.lines[*index]))
            }
            (None, Direction::Backward) => {
                self.nearest_line(self.bottom_line() + 1, direction, matches)
            }
        }
    }

    fn rows_of(&self, line: usize) -> Vec<Row> {
        let row = |(index, bytes)| Row {
            line,
            is_first: index == 0,
            bytes,
        };
        let Some(hidden) = self.hidden_on_left else {
            let ranges = wrap_line(&self.lines[line], self.width);
            return ranges.into_iter().enumerate().map(row).collect();
        };

        let text = &self.lines[line].text;
        let first_shown = text.char_indices().nth(hidden);
        let start = first_shown.map_or(text.len(), |(index, _)| index);
        vec![row((0, start..text.len()))]
    }

    /// Returns the position `rows` below the top, or `None` if that is past the last row.
    fn position_below_top(&self, rows: usize) -> Option<Position> {
        (self.top.line..self.lines.len())
            .flat_map(|line| (0..self.rows_of(line).len()).map(move |row| Position { line, row }))
            .skip(self.top.row)
            .nth(rows)
    }

    /// Returns the position `rows` above `from`, or the very first if there are not that many.
    fn position_above(&self, from: Position, mut rows: usize) -> Position {
        let mut line = from.line.min(self.lines.len());
        let mut row = from.row;
        while rows > row && line > 0 {
            rows -= row;
            line -= 1;
            row = self.rows_of(line).len();
        }
        Position {
            line,
            row: row.saturating_sub(rows),
        }
    }

    /// Returns the top at which the last row is at the bottom of the screen.
    fn top_at_end(&self) -> Position {
        self.position_above(Position::start_of(self.lines.len()), self.height.max(1))
    }
}

/// Splits a line's text into rows, and leaves room for each row's margin.
///
/// Every row but the first has a margin, so that it cannot pass for a line of its own.
fn wrap_line(line: &Line, width: usize) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let mut start = 0;
    loop {
        let margin = line.margin(start == 0).width();
        // The widest character takes two columns.
        let room = width.saturating_sub(margin).max(2);
        let end = start + wrap(&line.text[start..], room).len();
        rows.push(start..end);

        if end == line.text.len() {
            return rows;
        }
        start = end;
    }
}
