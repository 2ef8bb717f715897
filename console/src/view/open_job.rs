//! Draws the open job: its title, its row of tabs, and the tab that is shown.

use cordon_proto::v1::ChangedFile;
use ratatui::{
    Frame,
    layout::Rect,
    style::Stylize,
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use super::{
    browser,
    job_row::state_style,
    pane,
    widgets::{cell, draw_list, tab_label},
};
use crate::{
    areas::Areas,
    describe,
    state::{Feed, OpenJob, Tab, TabContent},
    text::{pad, visible},
};

const LOADING: &str = "Loading…";

/// Draws an open job. Matches of `search`, which is in lower case, are marked.
pub fn draw(frame: &mut Frame<'_>, areas: &Areas, open: &OpenJob, search: &str) {
    frame.render_widget(title(open, areas.title.width), areas.title);
    if let Some(browser) = &open.browser {
        browser::draw(frame, areas, browser);
        return;
    }

    draw_tab_row(frame, areas.tabs, open);

    let TabContent { pane, feed } = open.content();
    match placeholder(open) {
        Some(text) => frame.render_widget(text.dim(), areas.main),
        None => pane::draw(frame, areas.main, pane, search),
    }

    if open.has_a_cursor() {
        draw_cursor(frame, areas.main, open.content());
    }

    if let Some(feed) = feed {
        let current = feed.current_file(pane).unwrap_or(0);
        draw_list(frame, areas.side, feed.files.len(), current, |index| {
            file_row(&feed.files[index], areas.side.width)
        });
    }
}

/// Points at the hunk that a key would drop, if its first line is in sight.
fn draw_cursor(frame: &mut Frame<'_>, area: Rect, content: &TabContent) {
    let hunk = content.hunk_at_cursor();
    let mut rows = content.pane.visible_rows().zip(area.rows());
    if let Some((_, area)) = rows.find(|(row, _)| Some(row.line) == hunk) {
        frame.render_widget(Line::from(" < cursor".cyan().bold()).right_aligned(), area);
    }
}

fn title(open: &OpenJob, width: u16) -> Line<'static> {
    let mut line = Line::from(format!("Job {}  ", open.id).bold());
    let Some(job) = open.job() else {
        return line;
    };

    let state = match &job.reason {
        Some(reason) => format!("! {reason}"),
        None => job.standing(),
    };
    let state = format!("{}  ", visible(&state));
    line.push_span(Span::styled(state, state_style(job)));

    let room = usize::from(width).saturating_sub(line.width());
    line.push_span(cell(&format!("{}: {}", job.source(), job.title), room));
    line
}

/// Draws the tabs, with names as long as there is room for, and the tab's status on the right.
fn draw_tab_row(frame: &mut Frame<'_>, area: Rect, open: &OpenJob) {
    let status = tab_status(open);
    let fits = |labels: &Line<'_>| labels.width() + status.width() < area.width.into();
    let labels = [usize::MAX, 4, 3]
        .into_iter()
        .map(|letters| tab_labels(open, letters))
        .find(fits)
        .unwrap_or_else(|| tab_labels(open, 1));

    frame.render_widget(labels.underlined(), area);
    frame.render_widget(Line::from(status).right_aligned(), area);
}

/// Makes the tabs' labels. Each name but the current tab's is cut to a number of letters.
fn tab_labels(open: &OpenJob, letters: usize) -> Line<'static> {
    let label = |tab: Tab| {
        let is_current = tab == open.tab;
        let name = tab.name();
        let short_name = name.get(..letters).unwrap_or(name);
        let shown = if is_current { name } else { short_name };
        tab_label(tab.number(), shown, is_current)
    };
    open.tabs().into_iter().map(label).collect()
}

/// Says which run and step the tab shows, which of its switches are on, and where the screen is.
fn tab_status(open: &OpenJob) -> String {
    let mut parts = Vec::new();
    if open.tab.shows_a_step() {
        if open.latest_run() > 1 {
            parts.push(format!("run {}/{}", open.shown_run(), open.latest_run()));
        }
        if let Some(step) = open.shown_step() {
            parts.push(visible(step));
        }
        if let Some(service) = open.shown_service().filter(|_| open.tab == Tab::Log) {
            parts.push(format!("service {}", visible(service)));
        }
    }
    if open.tab == Tab::Diff && open.preview.is_some() {
        parts.push("PREVIEW".into());
    } else if open.tab == Tab::Diff && open.job().is_some_and(|job| job.unfinished.is_some()) {
        parts.push("UNFINISHED".into());
    }
    if open.tab == Tab::Diff && open.since_last {
        parts.push("since the attempt before".into());
    }

    let TabContent { pane, feed } = open.content();
    if !pane.wraps() {
        parts.push("no wrap".into());
    }

    match feed {
        Some(_) if open.tab.shows_a_step() && pane.following => parts.push("following".into()),
        Some(feed) => {
            if let Some(index) = feed.current_file(pane) {
                parts.push(format!("file {}/{}", index + 1, feed.files.len()));
            }
            parts.push(format!("{}%", feed.percent(pane)));
        }
        None if pane.is_at_top() && pane.is_at_end() => {}
        None => {
            let lines_seen = pane.bottom_line() + usize::from(pane.is_at_end());
            parts.push(format!("{}%", lines_seen * 100 / pane.lines().len().max(1)));
        }
    }
    parts.join("  ")
}

/// Returns the sentence to show in place of the tab's text, if there is no text to show.
fn placeholder(open: &OpenJob) -> Option<&'static str> {
    let TabContent { pane, feed } = open.content();
    if feed.as_ref().is_some_and(Feed::is_loading) {
        return Some(LOADING);
    }
    if !pane.lines().is_empty() {
        return None;
    }
    if open.job().is_none() {
        return Some(LOADING);
    }

    Some(match (open.tab, feed) {
        (Tab::Log, Some(_)) => "The worker has printed nothing.",
        (Tab::Log | Tab::Evidence, None) => "It has not run yet.",
        (Tab::Diff, None) if open.watches_the_work() => LOADING,
        (Tab::Diff, None) => "There is a diff once a run has earned a plan.",
        (Tab::Quarantine, _) => "It is no longer in quarantine.",
        _ => LOADING,
    })
}

/// Makes a file's row for the list beside a diff.
fn file_row(file: &ChangedFile, width: u16) -> Line<'static> {
    let mark = if describe::callouts(file).is_empty() {
        " ".into()
    } else {
        "!".yellow()
    };
    let counts = describe::line_counts(file);
    let room = usize::from(width).saturating_sub(counts.len() + 5);
    let path = shorten_path(&visible(&file.path), room);
    Line::from(vec![mark, pad(&path, room + 2).into(), counts.dim()])
}

/// Cuts the start off a long path, since the end of a path says more.
fn shorten_path(path: &str, columns: usize) -> String {
    let tail = path
        .char_indices()
        .map(|(start, _)| &path[start..])
        .find(|tail| tail.width() <= columns)
        .unwrap_or_default();
    if tail.len() < path.len() {
        format!("…{tail}")
    } else {
        path.into()
    }
}
