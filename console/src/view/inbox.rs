//! Draws the Inbox screen: the jobs that need a person, those that failed, and the running jobs.

use cordon_proto::v1::{Job, RepoStatus, State as JobState};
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
use unicode_width::UnicodeWidthStr;

use super::{
    job_row::{Columns, state_style},
    repos::last_poll,
    widgets::{cell, page_around, with_cursor},
};
use crate::{
    describe,
    state::{Group, InboxFilter, InboxOrder, MAX_JOBS, State, waits},
    text::visible,
};

const ROWS_PER_JOB: u16 = 2;

/// Draws the inbox. If no job waits for a person, it says so above the running jobs.
pub fn draw(frame: &mut Frame<'_>, area: Rect, state: &State) {
    if !state.inbox.loaded {
        return;
    }

    let jobs = &state.inbox.list.jobs;
    let message_rows = if jobs.iter().any(waits) {
        0
    } else if jobs.is_empty() {
        area.height
    } else {
        3
    };
    let [message_area, list_area] = Layout::vertical([Length(message_rows), Fill(1)]).areas(area);

    let message = Paragraph::new(nothing_needs_you(state)).wrap(Wrap { trim: false });
    frame.render_widget(message, message_area);
    frame.render_widget(job_lines(state, list_area), list_area);
}

/// Makes the page of jobs that holds the selection.
fn job_lines(state: &State, area: Rect) -> Text<'static> {
    let jobs = &state.inbox.list.jobs;
    let selected = state.inbox.list.row;

    // Each group has a heading, and a blank row stands between two groups.
    let groups = jobs.chunk_by(|a, b| Group::of(a) == Group::of(b)).count();
    let heading_rows = (2 * groups as u16).saturating_sub(1);
    let page_size = area.height.saturating_sub(heading_rows) / ROWS_PER_JOB;
    let page = page_around(selected, jobs.len(), page_size.into());
    let columns = Columns::fit(&jobs[page.clone()], area.width, 0);
    let costs = jobs[page.clone()].iter().map(|job| cost(job).len());
    let cost_width = costs.max().unwrap_or(0);

    let mut lines = Vec::new();
    for index in page.clone() {
        let job = &jobs[index];
        if index == page.start {
            let mut heading = group_heading(state, Group::of(job));
            if page.len() < jobs.len() {
                let place = format!("  {} to {} of {}", page.start + 1, page.end, jobs.len());
                heading.push_span(place.dim());
            }
            heading.push_span(choices(state).cyan());
            lines.push(heading);
        } else if Group::of(job) != Group::of(&jobs[index - 1]) {
            lines.push(Line::default());
            lines.push(group_heading(state, Group::of(job)));
        }

        let row = columns.row(job, None, state);
        lines.push(with_cursor(row, index == selected));
        lines.push(second_row(job, columns, cost_width, area.width));
    }
    lines.into()
}

fn group_heading(state: &State, group: Option<Group>) -> Line<'static> {
    let jobs = state.inbox.list.jobs.iter();
    let count = jobs.filter(|job| Group::of(job) == group).count();
    let is_full = state.inbox.list.jobs.len() >= MAX_JOBS;
    let text = match group {
        Some(Group::NeedsYou) if is_full => format!("Needs you ({count} or more)"),
        Some(Group::NeedsYou) => format!("Needs you ({count})"),
        Some(Group::Failed) => format!("Failed ({count})"),
        Some(Group::Conflicting) => format!("Pull requests that conflict ({count})"),
        Some(Group::Running) | None => format!("Running ({count})"),
    };
    text.bold().into()
}

/// Names the filter and the order, unless they are the usual ones.
fn choices(state: &State) -> String {
    let mut text = String::new();
    if *state.inbox.filter() != InboxFilter::All {
        text += &format!("  only {}", visible(state.inbox.filter().name()));
    }
    if state.inbox.order() != InboxOrder::default() {
        text += &format!("  {}", state.inbox.order().name());
    }
    text
}

/// Makes the row below a job's title: why it is here and, on the right, its size and its cost.
fn second_row(job: &Job, columns: Columns, cost_width: usize, width: u16) -> Line<'static> {
    let mut figures = Vec::new();
    // The status of a job that awaits approval starts with its proof.
    if job.state() == JobState::NeedsAttention {
        figures.extend(job.proof.as_deref().map(visible));
    }
    if let Some(triage) = &job.triage {
        if triage.files > 0 {
            let files = triage.files as usize;
            figures.push(describe::size(files, triage.added, triage.removed));
        }
        if cost_width > 0 {
            figures.push(format!("{:>cost_width$}", cost(job)));
        }
    }
    let figures: String = figures.iter().map(|it| format!("  {it}")).collect();

    let indent = " ".repeat(columns.id + 4);
    let mark = if job.reason.is_some() { "! " } else { "" };
    let room = usize::from(width).saturating_sub(figures.width() + 1);
    let mut text = format!("{indent}{mark}{}", describe::status_line(job));
    if text.width() > room {
        text = format!("{indent}{mark}{}", describe::short_status_line(job));
    }

    let status = cell(&text, room).style(state_style(job));
    let gap = " ".repeat(room.saturating_sub(status.width()));
    Line::from(vec![status, gap.into(), figures.into()])
}

fn cost(job: &Job) -> String {
    let spend = job.triage.as_ref().and_then(|triage| triage.spend.as_ref());
    spend.map(describe::cost).unwrap_or_default()
}

/// Says that nothing waits. An empty inbox also says what Cordon is watching for.
fn nothing_needs_you(state: &State) -> Text<'static> {
    if *state.inbox.filter() != InboxFilter::All {
        let filter = visible(state.inbox.filter().name());
        let text = format!("No waiting job passes the filter \"{filter}\". f changes the filter.");
        return vec![Line::default(), text.bold().into()].into();
    }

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
