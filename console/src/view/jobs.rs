//! Draws the Jobs screen: a table of all jobs.

use cordon_proto::v1::Job;
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::Stylize,
    text::Span,
};

use super::{
    job_row::{Columns, state_style, widest},
    widgets::{cell, draw_list, page_around},
};
use crate::{
    state::{AllJobs, FILTERS, JobList, State},
    text::{pad, visible},
};

/// From this width on, there is room for both a state and its reason.
const WIDE: u16 = 110;
/// Below this width, the title needs the room more than the state does.
const NARROW: u16 = 76;

/// Draws the page of jobs that holds the selection, below the filter and the search if any.
pub fn draw(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let all = &state.all_jobs;
    let is_narrowed = all.filter() > 0 || !all.search().is_empty();
    let [filter_area, heading_area, list_area] =
        Layout::vertical([Length(is_narrowed.into()), Length(1), Fill(1)]).areas(area);
    let filter = cell(&filter_text(all), filter_area.width);
    frame.render_widget(filter.cyan(), filter_area);

    let JobList { jobs, row } = &all.list;
    if jobs.is_empty() {
        let text = if !all.loaded {
            "Loading…"
        } else if is_narrowed {
            "No job matches."
        } else {
            "No jobs yet. Label an issue, or use `cordon submit`."
        };
        frame.render_widget(text, list_area);
        return;
    }

    let page = &jobs[page_around(*row, jobs.len(), list_area.height.into())];
    let state_width = widest("STATE", page, |job| state_text(job, list_area.width)) + 2;
    let columns = Columns::fit(page, list_area.width, state_width);
    frame.render_widget(heading(columns).dim(), heading_area);

    draw_list(frame, list_area, jobs.len(), *row, |index| {
        let job = &jobs[index];
        let text = pad(&visible(&state_text(job, list_area.width)), columns.state);
        columns.row(job, Some(Span::styled(text, state_style(job))), state)
    });
}

fn filter_text(all: &AllJobs) -> String {
    let filter = FILTERS[all.filter()].name;
    match all.search() {
        "" => format!("Showing: {filter}"),
        search => format!("Showing: {filter}, with \"{search}\""),
    }
}

fn heading(columns: Columns) -> String {
    let Columns {
        id,
        state,
        kind,
        source,
        title,
    } = columns;
    format!(
        "  {:>id$}  {:state$}{:kind$}  {:source$}  {:title$}  AGE",
        "JOB", "STATE", "KIND", "FROM", "TITLE"
    )
}

/// Names a job's state in as much detail as a table of this width has room for.
fn state_text(job: &Job, table_width: u16) -> String {
    if table_width < NARROW && job.needs_a_person() {
        return match job.reason {
            Some(_) => "! attention".into(),
            None => "for you".into(),
        };
    }

    if table_width < WIDE {
        if let Some(reason) = &job.reason {
            return format!("! {reason}");
        }
        if job.has_a_conflicting_pull() {
            return "conflicts".into();
        }
        if let Some(outcome) = &job.outcome {
            return outcome.clone();
        }
    }
    job.standing()
}
