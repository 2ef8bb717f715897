//! Draws the state, and changes nothing. No colour carries a meaning that the text does not.

mod audit;
mod browser;
mod changed_words;
mod footer;
mod header;
mod inbox;
mod job_row;
mod jobs;
mod open_job;
mod overlays;
mod pane;
mod report;
mod repos;
mod widgets;

use ratatui::{
    Frame,
    layout::Rect,
    style::{Style, Stylize},
    widgets::{Block, Borders},
};

use crate::{
    areas::Areas,
    state::{Screen, State},
};

/// Draws the whole console into a frame.
pub fn draw(frame: &mut Frame<'_>, state: &State) {
    let areas = Areas::of(state);
    header::draw(frame, &areas, state);
    footer::draw(frame, &areas, state);

    match &state.open_job {
        Some(open) => open_job::draw(frame, &areas, open, &state.tab_search),
        None => draw_screen(frame, &areas, state),
    }
    draw_divider(frame, areas.divider);

    let is_stale = state.connection_error.is_some();
    let is_behind_a_window = !areas.window.is_empty();
    if is_stale || is_behind_a_window {
        let body = areas.main.union(areas.side);
        frame.buffer_mut().set_style(body, Style::new().dim());
    }

    if let Some(overlay) = &state.overlay {
        overlays::draw(frame, &areas, overlay);
    }
    state.look.apply(frame.buffer_mut());
}

fn draw_screen(frame: &mut Frame<'_>, areas: &Areas, state: &State) {
    match state.screen {
        Screen::Inbox => inbox::draw(frame, areas.main, state),
        Screen::Jobs => jobs::draw(frame, areas.main, state),
        Screen::Repositories => repos::draw(frame, areas.main, state),
        Screen::Audit => audit::draw(frame, areas.main, &state.audit_log),
        Screen::Report => report::draw(frame, areas.main, &state.report),
    }
    pane::draw(frame, areas.side, &state.side_pane, "");
}

fn draw_divider(frame: &mut Frame<'_>, area: Rect) {
    let is_vertical = area.height > 1;
    let border = if is_vertical {
        Borders::LEFT
    } else {
        Borders::TOP
    };
    frame.render_widget(Block::new().borders(border).dim(), area);
}
