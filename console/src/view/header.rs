//! Draws the top of every screen: the daemon's status, its troubles and the row of screens.

use std::collections::VecDeque;

use cordon_proto::v1::{DaemonStatus, Spend};
use ratatui::{
    Frame,
    layout::Rect,
    style::Stylize,
    text::{Line, Span},
};

use super::widgets::{cell, tab_label, take_line};
use crate::{
    areas::Areas,
    describe,
    state::{Screen, State},
};

/// Draws the header. Status that does not fit its row goes beside the screens, if they are shown.
pub fn draw(frame: &mut Frame<'_>, areas: &Areas, state: &State) {
    let mut items: VecDeque<_> = status_items(state).into_iter().map(Line::from).collect();
    frame.render_widget(take_line(&mut items, areas.header.width), areas.header);

    if state.open_job.is_none() {
        let screens: Line<'_> = Screen::ALL
            .into_iter()
            .map(|screen| tab_label(screen.number(), screen.name(), screen == state.screen))
            .collect();
        let room = areas.tabs.width.saturating_sub(screens.width() as u16 + 1);
        frame.render_widget(screens.underlined(), areas.tabs);
        frame.render_widget(take_line(&mut items, room).right_aligned(), areas.tabs);
    }

    draw_trouble(frame, areas.trouble, state);
}

/// Lists the parts of the status. The most pressing come first, since the last may not fit.
fn status_items(state: &State) -> Vec<Span<'static>> {
    let mut items = vec![" Cordon ".bold().reversed()];
    if state.connection_error.is_some() {
        items.push("DISCONNECTED".red().bold());
    } else if state.inbox.loaded {
        items.push("connected".green());
    } else {
        items.push("connecting".into());
        return items;
    }

    let status = &state.status;
    if status.unconfined {
        items.push("UNCONFINED".red().bold());
    }
    items.push(queue_state(status));
    if status.read_only {
        items.push("viewer".bold());
    }

    items.push(jobs_for_you(status.need_person));
    items.push(format!("slots {}/{}", status.running, status.workers).into());
    items.push(format!("{} queued", status.queued).into());
    if let Some(spend) = &status.spend_today {
        items.push(spend_today(spend, status));
    }

    let rate_limits = status
        .repos
        .iter()
        .filter_map(|repo| repo.rate_limit_remaining);
    if let Some(lowest) = rate_limits.min() {
        items.push(format!("GitHub {lowest} left").into());
    }
    items
}

fn queue_state(status: &DaemonStatus) -> Span<'static> {
    if status.stopped {
        "STOPPED".red().bold().reversed()
    } else if status.paused {
        "PAUSED".yellow().bold()
    } else if status.running == 0 {
        "idle".into()
    } else {
        "running".into()
    }
}

fn jobs_for_you(count: u32) -> Span<'static> {
    let text = Span::from(format!("{count} for you"));
    if count > 0 {
        text.yellow().bold()
    } else {
        text
    }
}

fn spend_today(spend: &Spend, status: &DaemonStatus) -> Span<'static> {
    let max_microdollars = status.max_microdollars_per_day;
    let spent = describe::dollars(spend.microdollars());
    let tokens = describe::short_count(spend.tokens);
    let has_no_tokens = spend.tokens >= status.max_tokens_per_day();
    let text = match (max_microdollars, spend.microdollars) {
        (Some(_), _) if has_no_tokens => format!("today {tokens} tok"),
        (Some(cap), _) => format!("today {spent} of {}", describe::dollars(cap)),
        (None, Some(_)) => format!("today {tokens} tok {spent}"),
        (None, None) => format!("today {tokens} tok"),
    };

    let has_no_money = max_microdollars.is_some_and(|cap| spend.microdollars() >= cap);
    if has_no_money || has_no_tokens {
        format!("{text} SPENT").red()
    } else {
        text.into()
    }
}

/// Draws why the daemon cannot be reached, or else the first of its troubles.
fn draw_trouble(frame: &mut Frame<'_>, area: Rect, state: &State) {
    if let Some(cause) = &state.connection_error {
        let text = format!("! This is stale. Reconnecting: {cause}");
        frame.render_widget(cell(&text, area.width).red(), area);
        return;
    }

    let mut troubles = state.troubles();
    let Some(first) = troubles.next() else {
        return;
    };
    let text = match troubles.count() {
        0 => format!("! {first}"),
        more => format!("! (+{more} in Repositories) {first}"),
    };
    frame.render_widget(cell(&text, area.width).yellow(), area);
}
