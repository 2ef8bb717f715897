//! Draws a directory or a file of a quarantined workspace.

use ratatui::{Frame, style::Stylize, text::Line};

use super::{
    pane,
    widgets::{cell, draw_list},
};
use crate::{areas::Areas, describe, state::Browser, text::decoded};

/// Draws the path in place of the tabs, and the entries or the content below it.
pub fn draw(frame: &mut Frame<'_>, areas: &Areas, browser: &Browser) {
    let warning = if browser.is_complete {
        ""
    } else {
        "! Only the start; `cordon browse` has all. "
    };
    let path = decoded(&browser.path);
    let title = format!("{warning}Kept workspace, read-only: .{path}");
    let title = Line::from(cell(&title, areas.tabs.width).bold().cyan());
    frame.render_widget(title.underlined(), areas.tabs);

    if let Some(content) = &browser.content {
        pane::draw(frame, areas.main, content, "");
        return;
    }

    let entries = &browser.entries;
    let room = areas.main.width.saturating_sub(1);
    draw_list(frame, areas.main, entries.len(), browser.row, |index| {
        cell(&describe::entry(&entries[index]), room).into()
    });
}
