//! Draws the Inbox screen: the jobs that need a person, and then the running jobs.

use cordon_proto::v1::{Job, RepoStatus};
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::Stylize,
    text::{Line, Text},
    widgets::{Paragraph, Wrap},
};

use super::{
    job_row::{Columns, state_style},
    repos::last_poll,
    widgets::{cell, page_around, with_cursor},
};
use crate::{describe, state::State, text::visible};

/// The rows that the two headings, and the blank row between the groups, can take.
const HEADING_ROWS: u16 = 3;
const ROWS_PER_JOB: u16 = 2;

/// Draws the inbox. If no job needs a person, it says so above the running jobs.
pub fn draw(frame: &mut Frame<'_>, area: Rect, state: &State) {
    if !state.inbox.loaded {
        return;
    }

    let jobs = &state.inbox.list.jobs;
    let waiting = jobs.iter().take_while(|job| job.needs_a_person()).count();
    let message_rows = if waiting > 0 {
        0
    } else if jobs.is_empty() {
        area.height
    } else {
        3
    };
    let [message_area, list_area] = Layout::vertical([Length(message_rows), Fill(1)]).areas(area);

    let message = Paragraph::new(nothing_needs_you(state)).wrap(Wrap { trim: false });
    frame.render_widget(message, message_area);
    frame.render_widget(job_lines(state, waiting, list_area), list_area);
}

/// Makes the page of jobs that holds the selection. The first `waiting` jobs need a person.
fn job_lines(state: &State, waiting: usize, area: Rect) -> Text<'static> {
    let jobs = &state.inbox.list.jobs;
    let selected = state.inbox.list.row;
    let page_size = area.height.saturating_sub(HEADING_ROWS) / ROWS_PER_JOB;
    let page = page_around(selected, jobs.len(), page_size.into());
    let columns = Columns::fit(&jobs[page.clone()], area.width, 0);

    let mut lines = Vec::new();
    for index in page.clone() {
        if index == page.start {
            let mut heading = group_heading(state, index, waiting);
            if page.len() < jobs.len() {
                let place = format!("  {} to {} of {}", page.start + 1, page.end, jobs.len());
                heading.push_span(place.dim());
            }
            lines.push(heading);
        } else if index == waiting {
            lines.push(Line::default());
            lines.push(group_heading(state, index, waiting));
        }

        let job = &jobs[index];
        lines.push(with_cursor(
            columns.row(job, None, state),
            index == selected,
        ));
        lines.push(status_line(job, columns, area.width));
    }
    lines.into()
}

/// Makes the heading of the group that the job at `index` is in.
fn group_heading(state: &State, index: usize, waiting: usize) -> Line<'static> {
    let text = if index < waiting {
        // The daemon's count includes the jobs that the inbox has no room for.
        let count = state.status.need_person.max(waiting as u32);
        format!("Needs you ({count})")
    } else {
        format!("Running ({})", state.inbox.list.jobs.len() - waiting)
    };
    text.bold().into()
}

fn status_line(job: &Job, columns: Columns, width: u16) -> Line<'static> {
    let indent = " ".repeat(columns.id + 4);
    let mark = if job.reason.is_some() { "! " } else { "" };
    let text = format!("{indent}{mark}{}", describe::status_line(job));
    cell(&text, width).style(state_style(job)).into()
}

/// Says that nothing waits. An empty inbox also says what Cordon is watching for.
fn nothing_needs_you(state: &State) -> Text<'static> {
    let mut lines = vec![Line::default(), "Nothing needs you.".bold().into()];
    if state.inbox.list.jobs.is_empty() {
        lines.push(Line::default());
        lines.push("Watching".bold().into());
        for repo in &state.status.repos {
            let work = watched_work(repo);
            let polled = last_poll(repo, state.now);
            lines.push(visible(&format!("  {}: {work}. Looked {polled}.", repo.name)).into());
        }
    }
    lines.into()
}

fn watched_work(repo: &RepoStatus) -> String {
    let setting = |key| {
        let setting = repo.policy.iter().find(|setting| setting.key == key)?;
        Some(setting.value.as_str())
    };
    let reviews = setting("review").is_some_and(|review| review != "off");
    match setting("fix_label") {
        Some(label) if reviews => format!("issues labelled {label} and pull requests"),
        Some(label) => format!("issues labelled {label}"),
        None => "work from `cordon submit`".into(),
    }
}
