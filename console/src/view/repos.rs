//! Draws the Repositories screen's table.

use cordon_proto::v1::RepoStatus;
use jiff::Timestamp;
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::Stylize,
    text::Line,
};
use unicode_width::UnicodeWidthStr;

use super::widgets::{age, cell, draw_list};
use crate::{state::State, text::pad};

/// Draws the page of repositories that holds the selection.
pub fn draw(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let [heading_area, list_area] = Layout::vertical([Length(1), Fill(1)]).areas(area);

    let repos = &state.status.repos;
    let name_width = repos
        .iter()
        .map(|repo| repo.name.width())
        .fold("REPOSITORY".len(), usize::max)
        .min(usize::from(area.width) / 2);
    let heading = format!("  {:name_width$}  {:13} STATE", "REPOSITORY", "LAST POLL");
    frame.render_widget(heading.dim(), heading_area);

    draw_list(frame, list_area, repos.len(), state.repo_row, |index| {
        repo_row(&repos[index], name_width, state.now)
    });
}

/// Says when a repository was last polled, such as `3m ago` or `not yet`.
pub fn last_poll(repo: &RepoStatus, now: Timestamp) -> String {
    match repo.polled_at {
        Some(at) => format!("{} ago", age(at, now)),
        None => "not yet".into(),
    }
}

fn repo_row(repo: &RepoStatus, name_width: usize, now: Timestamp) -> Line<'static> {
    let name = pad(&cell(&repo.name, name_width).content, name_width);
    let mut row = Line::from(format!(" {name}  {:13} ", last_poll(repo, now)));

    if repo.troubles.is_empty() {
        row.push_span("fine".green());
    } else {
        row.push_span("! in trouble".red());
    }
    if repo.paused {
        row.push_span(", PAUSED".yellow());
    }
    if !repo.skipped.is_empty() {
        row.push_span(format!(", {} not taken", repo.skipped.len()));
    }
    row
}
