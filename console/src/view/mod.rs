//! Draws the state. No colour carries a meaning that the text does not.

mod bars;
mod job;
mod lists;
mod overlays;
mod pane;

use cordon_proto::v1::{Job, State as JobState};
use ratatui::{
    Frame,
    layout::Rect,
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Borders},
};

use crate::{
    areas::Areas,
    describe,
    state::{Screen, State},
    text::{fit, visible},
};

pub fn draw(frame: &mut Frame<'_>, state: &State) {
    let areas = Areas::of(state);
    bars::draw(frame, &areas, state);
    match (&state.open, state.screen) {
        (Some(open), _) => job::draw(frame, &areas, state, open),
        (None, Screen::Inbox) => lists::inbox(frame, areas.main, state),
        (None, Screen::Audit) => lists::audit(frame, areas.main, state),
        (None, Screen::Jobs) => lists::jobs(frame, areas.main, state),
        (None, Screen::Repositories) => lists::repos(frame, areas.main, state),
    }
    if state.open.is_none() {
        pane::draw(frame, areas.side, &state.side, "");
    }
    let rule = if areas.rule.height > 1 {
        Borders::LEFT
    } else {
        Borders::TOP
    };
    frame.render_widget(Block::new().borders(rule).dim(), areas.rule);
    if state.lost.is_some() || !areas.window.is_empty() {
        frame
            .buffer_mut()
            .set_style(areas.main.union(areas.side), Style::new().dim());
    }
    overlays::draw(frame, &areas, state);
    state.look.apply(frame.buffer_mut());
}

/// Outside text, made safe and cut to fit.
fn cell(text: &str, columns: impl Into<usize>) -> Span<'static> {
    fit(&visible(text), columns.into()).into()
}

/// Draws the page of a list that has the selected row.
fn rows(
    frame: &mut Frame<'_>,
    area: Rect,
    count: usize,
    selected: usize,
    row: impl Fn(usize) -> Line<'static>,
) {
    let height = usize::from(area.height).max(1);
    for (index, area) in (selected / height * height..count).zip(area.rows()) {
        let mut line = row(index);
        line.spans.insert(
            0,
            if index == selected {
                ">".cyan()
            } else {
                " ".into()
            },
        );
        frame.render_widget(if index == selected { line.bold() } else { line }, area);
    }
}

fn tabs(names: impl Iterator<Item = (usize, String, bool)>) -> Line<'static> {
    let tab = |(number, name, is_current)| match is_current {
        true => format!("[{number} {name}]").bold().cyan(),
        false => format!(" {number} {name} ").into(),
    };
    names.map(tab).collect()
}

/// In minutes at the finest, so that an idle screen stays as it is.
fn age(then: i64, state: &State) -> String {
    Some(describe::age(then, state.now))
        .filter(|age| !age.ends_with('s'))
        .unwrap_or("<1m".into())
}

fn style_of(job: &Job) -> Style {
    match job.state() {
        JobState::AwaitingApproval => Style::new().yellow(),
        JobState::NeedsAttention | JobState::Failed => Style::new().red(),
        JobState::Preparing | JobState::Running | JobState::Inspecting | JobState::Publishing => {
            Style::new().cyan()
        }
        JobState::Done => Style::new().green(),
        _ => Style::new(),
    }
}
