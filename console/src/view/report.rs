//! Draws the Report screen: outcomes and spend, as a table and small charts.

use std::iter;

use cordon_proto::v1::{ReportResponse, ReportRow};
use jiff::Timestamp;
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length, Max},
        Layout, Rect,
    },
    style::{Style, Stylize},
    text::{Line, Text},
    widgets::{Bar, BarChart, Block, Sparkline},
};

use super::widgets::{cell, draw_list, table_cell};
use crate::{
    describe::{self, dollars, short_count},
    state::Report,
};

/// The height of the charts, with their titles.
const CHART_ROWS: u16 = 8;
/// Below this width, the table has only the columns that are essential.
const NARROW: u16 = 76;

/// A column of figures.
struct Column {
    heading: &'static str,
    /// The width, with the gap before the column.
    width: usize,
    is_essential: bool,
    text: fn(&ReportRow) -> String,
}

const COLUMNS: [Column; 8] = [
    column("JOBS", 6, true, |row| row.jobs.to_string()),
    column("PUBL.", 7, true, |row| row.published.to_string()),
    column("MERGED", 7, true, |row| row.merged.to_string()),
    column("CLOSED", 7, true, |row| row.closed_unmerged.to_string()),
    column("WAIT", 5, false, time_to_decision),
    column("TOKENS", 8, false, |row| short_count(row.tokens)),
    column("COST", 11, true, |row| money(row, row.microdollars)),
    column("PER MERGE", 10, true, cost_per_merge),
];

/// Draws the table, the notes on what is not known, and the charts.
pub fn draw(frame: &mut Frame<'_>, area: Rect, report: &Report) {
    let [title_area, body] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    let period = match report.days() {
        Some(days) => format!("the last {days} days"),
        None => "all time".into(),
    };
    let title = format!("By {}, {period}", report.grouping());
    frame.render_widget(title.bold(), title_area);

    let Some(figures) = &report.figures else {
        frame.render_widget("Loading…", body);
        return;
    };
    let Some(total) = figures.total.as_ref().filter(|total| total.jobs > 0) else {
        frame.render_widget("There were no jobs in this time.", body);
        return;
    };

    let notes = notes(total, &figures.rows);
    let chart_rows = CHART_ROWS.min(body.height / 2);
    let note_rows = notes.height() as u16 + 1;
    let room = body.height.saturating_sub(chart_rows + note_rows + 2);
    let [heading_area, rows_area, total_area, notes_area, chart_area] = Layout::vertical([
        Length(1),
        Length(figures.rows.len().min(room.into()) as u16),
        Length(1),
        Length(note_rows),
        Max(chart_rows),
    ])
    .areas(body);

    let name = report.grouping().to_uppercase();
    let heading = table_row(&name, area.width, |column| column.heading.into());
    frame.render_widget(format!(" {heading}").dim(), heading_area);

    let row_of = |name, row| table_row(name, area.width, |column| (column.text)(row));
    draw_list(frame, rows_area, figures.rows.len(), report.row, |index| {
        let row = &figures.rows[index];
        row_of(&row.name, row).into()
    });
    frame.render_widget(format!(" {}", row_of("Total", total)).bold(), total_area);

    frame.render_widget(notes, notes_area);
    draw_charts(frame, chart_area, report, figures);
}

const fn column(
    heading: &'static str,
    width: usize,
    is_essential: bool,
    text: fn(&ReportRow) -> String,
) -> Column {
    Column {
        heading,
        width,
        is_essential,
        text,
    }
}

/// Lays out a row, without the column for the cursor. The name gets the room that is left.
fn table_row(name: &str, width: u16, text: impl Fn(&Column) -> String) -> String {
    let is_shown = |column: &&Column| column.is_essential || width >= NARROW;
    let columns = COLUMNS.iter().filter(is_shown);
    let figures_width: usize = columns.clone().map(|column| column.width).sum();
    let name_width = usize::from(width).saturating_sub(figures_width + 4);

    let mut row = format!(" {}", table_cell(name, name_width.min(40)));
    for column in columns {
        row += &format!(" {:>1$}", text(column), column.width - 1);
    }
    row
}

fn time_to_decision(row: &ReportRow) -> String {
    match row.milliseconds_to_decision {
        Some(milliseconds) => describe::age(-milliseconds, Timestamp::UNIX_EPOCH),
        None => "-".into(),
    }
}

fn cost_per_merge(row: &ReportRow) -> String {
    match row.merged {
        0 => "-".into(),
        _ => money(row, row.microdollars_per_merge),
    }
}

fn money(row: &ReportRow, microdollars: Option<i64>) -> String {
    match microdollars {
        Some(amount) if row.cost_is_partial => format!("{}+", dollars(amount)),
        Some(amount) => dollars(amount),
        None => "unknown".into(),
    }
}

/// Explains each figure that is missing, or too low.
fn notes(total: &ReportRow, rows: &[ReportRow]) -> Text<'static> {
    let mut notes = Vec::new();
    if total.cost_is_partial && total.microdollars.is_some() {
        notes.push("A cost with + is partial: some spend had no price.".into());
    }
    if rows.iter().any(|row| row.microdollars.is_none()) {
        notes.push("A cost is unknown where no spend had a price.".into());
    }
    if total.ended_unknown > 0 {
        let count = total.ended_unknown;
        notes.push(format!(
            "Ended, but not yet known as merged or closed: {count}."
        ));
    }

    let line = |note: String| Line::from(format!("! {note}").yellow());
    notes.into_iter().map(line).collect()
}

fn draw_charts(frame: &mut Frame<'_>, area: Rect, report: &Report, figures: &ReportResponse) {
    let [left, right] = Layout::horizontal([Fill(1); 2]).spacing(2).areas(area);
    let [jobs_area, tokens_area] = Layout::vertical([Fill(1); 2]).areas(right);

    let bar = |row: &ReportRow| {
        let label = cell(&row.name, left.width / 2);
        let text = format!("{} {label}", row.jobs);
        Bar::with_label(text, row.jobs).text_value("")
    };
    let rows = figures.rows.iter().take(left.height.into());
    let title = format!("Jobs by {}", report.grouping());
    let bars = BarChart::horizontal(rows.map(bar).collect::<Vec<_>>())
        .bar_gap(0)
        .bar_style(Style::new().cyan())
        .block(Block::new().title(title.bold()));
    // The widget needs room for its labels, and for a bar beside them.
    if left.width >= 24 {
        frame.render_widget(bars, left);
    }

    let days = &figures.days;
    draw_days(frame, jobs_area, "Jobs", days, |day| day.jobs as i64);
    draw_days(frame, tokens_area, "Tokens", days, |day| day.tokens);
}

/// Draws one figure for each of the latest days that fit. The last bar is today's.
fn draw_days(
    frame: &mut Frame<'_>,
    area: Rect,
    name: &str,
    days: &[ReportRow],
    figure: fn(&ReportRow) -> i64,
) {
    let width = usize::from(area.width);
    let days = &days[days.len().saturating_sub(width)..];
    let Some(most) = days.iter().map(figure).max() else {
        return;
    };

    let most = short_count(most);
    let title = format!("{name} a day ({} days, top {most})", days.len());
    let bar = |day| iter::repeat_n(figure(day).max(0) as u64, width / days.len());
    let chart = Sparkline::default()
        .data(days.iter().flat_map(bar))
        .style(Style::new().cyan())
        .block(Block::new().title(title.reset().bold()));
    frame.render_widget(chart, area);
}
