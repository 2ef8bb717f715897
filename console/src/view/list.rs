//! The list of jobs.

use cordon_proto::v1::{Job, State as JobState};
use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    style::{Style, Stylize},
    text::Span,
    widgets::{Paragraph, Row, Table, TableState, Wrap},
};
use unicode_width::UnicodeWidthStr;

use crate::{
    describe::age,
    state::State,
    text::{fit, visible},
};

/// From this width on there is room for a state's reason.
const WIDE: u16 = 100;

pub fn draw(frame: &mut Frame<'_>, area: Rect, state: &State) {
    if state.jobs.is_empty() {
        let repos: Vec<_> = state.status.repos.iter().map(|repo| visible(&repo.name)).collect();
        let text = format!(
            "\nNo jobs yet. Label an issue, or use `cordon submit`.\n\nWatching: {}",
            repos.join(", ")
        );
        return frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), area);
    }
    let height = usize::from(area.height.saturating_sub(1)).max(1);
    let selected = state.selected_row().unwrap_or(0);
    let first = selected / height * height;
    let jobs = &state.jobs[first..state.jobs.len().min(first + height)];

    let standing = |job: &Job| if area.width >= WIDE { job.standing() } else { brief(job) };
    let widest = |heading: &str, cell: &dyn Fn(&Job) -> String| {
        jobs.iter().map(|job| cell(job).width()).fold(heading.len(), usize::max)
    };
    let id = widest("JOB", &|job| job.id.to_string());
    let states = widest("STATE", &standing);
    let kind = widest("KIND", &Job::gist);
    let source = widest("FROM", &Job::source).min(usize::from(area.width) / 4);
    let title = usize::from(area.width).saturating_sub(id + states + source + kind + 15);
    let rows = jobs.iter().map(|job| {
        Row::new([
            job.id.to_string().into(),
            Span::styled(visible(&standing(job)), style_of(job.state())),
            match job.verdict.as_deref() {
                Some("pass") => visible(&job.gist()).green(),
                Some(_) => visible(&job.gist()).red(),
                None => visible(&job.gist()).into(),
            },
            fit(&visible(&job.source()), source).into(),
            fit(&visible(&job.title), title).into(),
            age(job.created_at, state.now).dim(),
        ])
    });
    let table =
        Table::new(rows, [id, states, kind, source, title, 3].map(|width| Constraint::Length(width as u16)))
            .header(Row::new(["JOB", "STATE", "KIND", "FROM", "TITLE", "AGE"]).dim())
            .column_spacing(2)
            .highlight_symbol("> ")
            .row_highlight_style(Style::new().bold());
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(selected - first));
}

fn brief(job: &Job) -> String {
    match (&job.reason, &job.outcome) {
        (Some(reason), _) => format!("! {reason}"),
        (_, Some(outcome)) => outcome.clone(),
        _ => job.standing(),
    }
}

pub fn style_of(state: JobState) -> Style {
    match state {
        JobState::AwaitingApproval => Style::new().yellow(),
        JobState::NeedsAttention | JobState::Failed => Style::new().red(),
        JobState::Preparing | JobState::Running | JobState::Inspecting | JobState::Publishing => {
            Style::new().cyan()
        }
        JobState::Done => Style::new().green(),
        _ => Style::new(),
    }
}
