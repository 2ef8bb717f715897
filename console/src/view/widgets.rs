//! The small pieces that several views draw with: cells, selectable rows and tab labels.

use std::{collections::VecDeque, ops::Range};

use jiff::Timestamp;
use ratatui::{
    Frame,
    layout::Rect,
    style::Stylize,
    text::{Line, Span},
};

use crate::{
    describe,
    text::{fit, pad, visible},
};

/// Makes outside text safe, and cuts it to a number of columns.
pub fn cell(text: &str, columns: impl Into<usize>) -> Span<'static> {
    fit(&visible(text), columns.into()).into()
}

/// Makes outside text safe and exactly `columns` wide, followed by the gap to the next column.
pub fn table_cell(text: &str, columns: usize) -> String {
    pad(&fit(&visible(text), columns), columns + 2)
}

/// Draws the page of a list that holds the selected row. `row` makes the line for an index.
pub fn draw_list(
    frame: &mut Frame<'_>,
    area: Rect,
    length: usize,
    selected: usize,
    row: impl Fn(usize) -> Line<'static>,
) {
    let page = page_around(selected, length, area.height.into());
    for (index, area) in page.zip(area.rows()) {
        frame.render_widget(with_cursor(row(index), index == selected), area);
    }
}

/// Splits a list into pages of `page_size` rows, and returns the page with the selected row.
pub fn page_around(selected: usize, length: usize, page_size: usize) -> Range<usize> {
    let page_size = page_size.max(1);
    let first = selected / page_size * page_size;
    first..length.min(first + page_size)
}

/// Puts the column for the cursor before a row. The selected row gets `>` there, and is bold.
pub fn with_cursor(mut row: Line<'static>, is_selected: bool) -> Line<'static> {
    if is_selected {
        row.spans.insert(0, ">".cyan());
        row.bold()
    } else {
        row.spans.insert(0, " ".into());
        row
    }
}

/// Makes the label of a screen or a tab. The current one is in brackets.
pub fn tab_label(number: usize, name: &str, is_current: bool) -> Span<'static> {
    if is_current {
        format!("[{number} {name}]").bold().cyan()
    } else {
        format!(" {number} {name} ").into()
    }
}

/// Removes as many items from the front as fit in one line, and returns that line.
pub fn take_line(items: &mut VecDeque<Line<'static>>, columns: u16) -> Line<'static> {
    let mut line = Line::default();
    while let Some(item) = items.pop_front() {
        let gap = if line.spans.is_empty() { "" } else { "  " };
        if line.width() + gap.len() + item.width() > columns.into() {
            items.push_front(item);
            break;
        }
        line.push_span(gap);
        line.extend(item.spans);
    }
    line
}

/// Formats an age in minutes at the finest, so that an idle screen stays as it is.
pub fn age(then: i64, now: Timestamp) -> String {
    let is_under_a_minute = now.as_millisecond() - then < 60_000;
    if is_under_a_minute {
        "<1m".into()
    } else {
        describe::age(then, now)
    }
}
