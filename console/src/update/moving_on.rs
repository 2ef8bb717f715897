//! Goes from one waiting job to the next: at a key, or by itself after a decision.

use super::navigation;
use crate::{
    effect::Effect,
    event::Notice,
    state::{Screen, State, waits},
};

/// Opens the next job that waits for a person. With no job open, that can be the selected one.
pub fn open_next(state: &mut State) -> Option<Effect> {
    let open = state.open_job.as_ref().map(|open| open.id);
    if !state.inbox.select_next_waiting(open, open.as_slice()) {
        state.notice = Some(Notice::Info("No other job waits for you.".into()));
        return None;
    }

    if state.screen != Screen::Inbox {
        navigation::show_screen(state, Screen::Inbox);
    }
    open_selected_in_inbox(state)
}

/// Moves the inbox's selection off jobs whose decision has just been confirmed.
///
/// This cannot wait for the daemon's answer, since the jobs have lost their rows by then.
pub fn pass_over(state: &mut State, decided: &[u64]) {
    let current = state.current_job().map(|job| job.id);
    if state.screen == Screen::Inbox && current.is_some_and(|id| decided.contains(&id)) {
        state.inbox.select_next_waiting(current, decided);
    }
}

/// Opens the next job in place of one that the daemon has taken a decision on.
///
/// The last job stays open, and so does a job that was not opened from the inbox.
pub fn on_decided(state: &mut State, decided: &[u64], message: String) -> Option<Effect> {
    state.notice = Some(Notice::Info(message));

    let is_still_there = decided.contains(&state.open_job.as_ref()?.id)
        && state.screen == Screen::Inbox
        && state.overlay.is_none();
    let next = state.inbox.list.selected()?;
    if !is_still_there || !waits(next) || decided.contains(&next.id) {
        return None;
    }
    open_selected_in_inbox(state)
}

fn open_selected_in_inbox(state: &mut State) -> Option<Effect> {
    navigation::close_job(state);
    navigation::open_selected(state)
}
