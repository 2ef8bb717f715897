//! Draws the Audit screen: a table of the audit log's entries.

use cordon_proto::v1::Entry;
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::Stylize,
    text::Line,
};

use super::widgets::{cell, draw_list};
use crate::{describe, state::AuditLog, text::visible};

/// Draws the page of entries that holds the selection.
pub fn draw(frame: &mut Frame<'_>, area: Rect, log: &AuditLog) {
    let [heading_area, list_area] = Layout::vertical([Length(1), Fill(1)]).areas(area);

    // The first entry is the newest, so it has the longest number.
    let newest = log.entries.first().map_or(0, |entry| entry.cursor);
    let seq_width = newest.to_string().len().max("SEQ".len());
    let heading = format!(
        "  {:>seq_width$}  {:14}  {:>5}  EVENT",
        "SEQ", "TIME (UTC)", "JOB"
    );
    frame.render_widget(heading.dim(), heading_area);

    draw_list(frame, list_area, log.entries.len(), log.row, |index| {
        entry_row(&log.entries[index], seq_width, list_area.width)
    });
}

fn entry_row(entry: &Entry, seq_width: usize, row_width: u16) -> Line<'static> {
    let time = describe::time(entry.at);
    let time_without_year = &time["YYYY-".len()..];
    let job = entry.job.map(|job| job.to_string()).unwrap_or_default();
    let mut row = Line::from(format!(
        " {:>seq_width$}  {time_without_year:14.14}  {job:>5}  ",
        entry.cursor
    ));

    row.push_span(visible(&describe::in_words(&entry.event)));
    if let Some(actor) = describe::by_actor(entry) {
        row.push_span(visible(&actor).yellow());
    }

    let facts: Vec<_> = describe::audit_facts(entry)
        .iter()
        .map(|fact| format!("{}={}", fact.path, fact.value))
        .collect();
    let room = usize::from(row_width).saturating_sub(row.width() + 1);
    row.push_span(cell(&format!("  {}", facts.join(" ")), room).dim());
    row
}
