//! One job, in tabs.

use ratatui::{
    Frame,
    layout::Rect,
    style::Stylize,
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use super::{cell, pane, rows, style_of, tabs};
use crate::{
    areas::Areas,
    browser::Browser,
    describe,
    feed::Feed,
    open::{OpenJob, Page, Tab},
    state::State,
    text::{decoded, pad, visible},
};

pub fn draw(frame: &mut Frame<'_>, areas: &Areas, state: &State, open: &OpenJob) {
    let mut line = Line::from(format!("Job {}  ", open.id).bold());
    if let Some(job) = open.job() {
        line.push_span(Span::styled(
            format!(
                "{}  ",
                visible(
                    &job.reason
                        .as_ref()
                        .map_or(job.standing(), |reason| format!("! {reason}"))
                )
            ),
            style_of(job),
        ));
        line.push_span(cell(
            &format!("{}: {}", job.source(), job.title),
            usize::from(areas.title.width).saturating_sub(line.width()),
        ));
    }
    frame.render_widget(line, areas.title);
    if let Some(browser) = &open.browser {
        return browse(frame, areas, browser);
    }

    let (Page { pane, feed }, place) = (open.page(), place(open));
    let named = |letters: usize| {
        let name = |tab: Tab| {
            format!(
                "{:.1$}",
                format!("{tab:?}"),
                if tab == open.tab { 20 } else { letters }
            )
        };
        tabs(
            open.tabs()
                .into_iter()
                .map(|tab| (tab as usize + 1, name(tab), tab == open.tab)),
        )
    };
    let fits = |names: &Line<'_>| names.width() + place.width() < areas.tabs.width.into();
    frame.render_widget(
        [20, 4, 3]
            .map(named)
            .into_iter()
            .find(fits)
            .unwrap_or_else(|| named(1))
            .underlined(),
        areas.tabs,
    );
    frame.render_widget(Line::from(place).right_aligned(), areas.tabs);

    match (open.tab, feed) {
        (_, Some(feed)) if feed.is_loading() => frame.render_widget("Loading…".dim(), areas.main),
        _ if !pane.lines().is_empty() => pane::draw(frame, areas.main, pane, &state.sought),
        (Tab::Log, Some(_)) => {
            frame.render_widget("The worker has printed nothing.".dim(), areas.main)
        }
        (Tab::Log | Tab::Evidence, None) if open.job().is_some() => {
            frame.render_widget("It has not run yet.".dim(), areas.main)
        }
        (Tab::Diff, None) if open.job().is_some() => frame.render_widget(
            "There is a diff once a run has earned a plan.".dim(),
            areas.main,
        ),
        (Tab::Quarantine, _) if open.job().is_some() => {
            frame.render_widget("It is no longer in quarantine.".dim(), areas.main)
        }
        _ => frame.render_widget("Loading…".dim(), areas.main),
    }
    if let Some(feed) = feed {
        files(
            frame,
            areas.side,
            feed,
            feed.current_file(pane).unwrap_or(0),
        );
    }
}

/// Where in the tab the screen is, and a log's switches.
fn place(open: &OpenJob) -> String {
    let Page { pane, feed } = open.page();
    let mut parts = Vec::new();
    let runs = open.job().map_or(0, |job| job.run);
    let is_of_a_run = matches!(open.tab, Tab::Log | Tab::Evidence);
    parts.extend((is_of_a_run && runs > 1).then(|| format!("run {}/{runs}", open.shown_run())));
    parts.extend(
        open.shown_step()
            .filter(|_| is_of_a_run)
            .map(|step| visible(step)),
    );
    parts.extend(
        (open.tab == Tab::Diff && open.since_last).then(|| "since the attempt before".into()),
    );
    parts.extend(pane.unwrapped.map(|_| "no wrap".into()));
    match feed {
        Some(_) if is_of_a_run && pane.following => parts.push("following".into()),
        Some(feed) => {
            parts.extend(
                feed.current_file(pane)
                    .map(|index| format!("file {}/{}", index + 1, feed.files.len())),
            );
            parts.push(format!("{}%", feed.percent(pane)));
        }
        None if pane.is_at_top() && pane.is_at_end() => {}
        None => parts.push(format!(
            "{}%",
            (pane.last_shown() + usize::from(pane.is_at_end())) * 100 / pane.lines().len().max(1)
        )),
    }
    parts.join("  ")
}

fn files(frame: &mut Frame<'_>, area: Rect, feed: &Feed, current: usize) {
    rows(frame, area, feed.files.len(), current, |index| {
        let file = &feed.files[index];
        let (counts, is_notable) = (describe::counts(file), !describe::callouts(file).is_empty());
        let (path, room) = (
            visible(&file.path),
            usize::from(area.width).saturating_sub(counts.len() + 5),
        );
        // The end of a path says more than its start.
        let tail = path
            .char_indices()
            .map(|(at, _)| &path[at..])
            .find(|tail| tail.width() <= room)
            .unwrap_or_default();
        let path = if tail.len() < path.len() {
            format!("…{tail}")
        } else {
            path.clone()
        };
        Line::from(vec![
            if is_notable { "!".yellow() } else { " ".into() },
            pad(&path, room + 2).into(),
            counts.dim(),
        ])
    });
}

fn browse(frame: &mut Frame<'_>, areas: &Areas, browser: &Browser) {
    let rest = if browser.is_whole {
        ""
    } else {
        "! Only the start; `cordon browse` has all. "
    };
    let place = format!(
        "{rest}Kept workspace, read-only: .{}",
        decoded(&browser.path)
    );
    frame.render_widget(
        Line::from(cell(&place, areas.tabs.width).bold().cyan()).underlined(),
        areas.tabs,
    );
    match &browser.content {
        Some(content) => pane::draw(frame, areas.main, content, ""),
        None => rows(
            frame,
            areas.main,
            browser.entries.len(),
            browser.row,
            |index| {
                cell(
                    &describe::entry(&browser.entries[index]),
                    areas.main.width.saturating_sub(1),
                )
                .into()
            },
        ),
    }
}
