//! The lines at the top and the bottom of every screen.

use ratatui::{
    Frame,
    layout::Rect,
    style::Stylize,
    text::{Line, Span},
    widgets::{Paragraph, Wrap},
};

use super::{cell, tabs};
use crate::{
    areas::Areas,
    commands::COMMANDS,
    overlay::Overlay,
    state::{Screen, State},
    text::visible,
};

pub fn draw(frame: &mut Frame<'_>, areas: &Areas, state: &State) {
    let mut parts = header(state).into_iter().peekable();
    frame.render_widget(fill(&mut parts, areas.header.width), areas.header);
    if state.open.is_none() {
        let screens = tabs(Screen::ALL.into_iter().map(|screen| {
            (
                screen as usize + 1,
                format!("{screen:?}"),
                screen == state.screen,
            )
        }));
        let room = areas.tabs.width.saturating_sub(screens.width() as u16 + 1);
        frame.render_widget(screens.underlined(), areas.tabs);
        frame.render_widget(fill(&mut parts, room).right_aligned(), areas.tabs);
    }
    trouble(frame, areas.trouble, state);
    let notice = match &state.notice {
        Some(Ok(done)) => visible(done).green(),
        Some(Err(refusal)) => format!("! {}", visible(refusal)).red(),
        None => Span::default(),
    };
    frame.render_widget(
        Paragraph::new(notice).wrap(Wrap { trim: true }),
        areas.notice,
    );
    let mut hints = hints(state)
        .into_iter()
        .map(|(key, what)| vec![key.bold().cyan(), format!(" {what}").into()])
        .peekable();
    areas
        .hints
        .rows()
        .for_each(|row| frame.render_widget(fill(&mut hints, row.width), row));
}

/// Most pressing first, since the last may not fit.
fn header(state: &State) -> Vec<Vec<Span<'static>>> {
    let status = &state.status;
    let mut parts = vec![" Cordon ".bold().reversed()];
    parts.push(match state.lost {
        Some(_) => "DISCONNECTED".red().bold(),
        None if !state.inbox.loaded => return vec![parts, vec!["connecting".into()]],
        None => "connected".green(),
    });
    parts.extend(status.unconfined.then(|| "UNCONFINED".red().bold()));
    parts.push(if status.stopped {
        "STOPPED".red().bold().reversed()
    } else if status.paused {
        "PAUSED".yellow().bold()
    } else {
        "running".into()
    });
    parts.extend(status.read_only.then(|| "viewer".bold()));
    let waiting = Span::from(format!("{} for you", status.need_person));
    parts.push(if status.need_person > 0 {
        waiting.yellow().bold()
    } else {
        waiting
    });
    parts.extend([
        format!("slots {}/{}", status.running, status.workers).into(),
        format!("{} queued", status.queued).into(),
    ]);
    parts.extend(status.spend_today.map(|spend| {
        let money = spend
            .microdollars
            .map(|money| format!(" ${:.2}", money as f64 / 1e6))
            .unwrap_or_default();
        let today = format!("today {} tok{money}", compact(spend.tokens));
        if spend.tokens >= status.max_tokens_per_day() {
            format!("{today} SPENT").red()
        } else {
            today.into()
        }
    }));
    let left = status
        .repos
        .iter()
        .filter_map(|repo| repo.rate_limit_remaining)
        .min();
    parts.extend(left.map(|left| format!("GitHub {left} left").into()));
    parts.into_iter().map(|part| vec![part]).collect()
}

fn compact(count: i64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

fn trouble(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let mut troubles = state.troubles();
    let line = match (&state.lost, troubles.next(), troubles.count()) {
        (Some(cause), ..) => cell(
            &format!("! This is stale. Reconnecting: {cause}"),
            area.width,
        )
        .red(),
        (_, Some(trouble), 0) => cell(&format!("! {trouble}"), area.width).yellow(),
        (_, Some(trouble), more) => cell(
            &format!("! (+{more} in Repositories) {trouble}"),
            area.width,
        )
        .yellow(),
        _ => return,
    };
    frame.render_widget(line, area);
}

fn hints(state: &State) -> Vec<(&'static str, &'static str)> {
    match &state.overlay {
        Some(Overlay::Dialog(_)) => {
            vec![
                ("tab", "choose"),
                ("enter", "confirm the choice"),
                ("esc", "cancel"),
            ]
        }
        Some(Overlay::Editor(_)) => {
            vec![
                ("tab", "next field"),
                ("ctrl-s", "save as a new plan"),
                ("esc", "cancel"),
            ]
        }
        Some(Overlay::Picker(_)) => vec![("j k", "move"), ("enter", "choose"), ("esc", "cancel")],
        Some(Overlay::Prompt { .. }) => vec![("enter", "go"), ("esc", "cancel")],
        Some(Overlay::Text { .. }) => vec![("j k", "scroll"), ("esc", "close")],
        None => {
            let offered = COMMANDS
                .iter()
                .filter(|command| !command.hint.is_empty() && (command.applies)(state));
            offered
                .map(|command| (command.label, command.hint))
                .collect()
        }
    }
}

/// Takes as many parts as fit in a line.
fn fill(
    parts: &mut std::iter::Peekable<impl Iterator<Item = Vec<Span<'static>>>>,
    columns: u16,
) -> Line<'static> {
    let mut line = Line::default();
    let gap = |line: &Line<'_>| if line.spans.is_empty() { "" } else { "  " };
    while let Some(part) = parts.next_if(|part| {
        line.width() + gap(&line).len() + part.iter().map(Span::width).sum::<usize>()
            <= columns.into()
    }) {
        line.push_span(gap(&line));
        line.extend(part);
    }
    line
}
