//! Changes the state for each event. It does no I/O, and returns effects instead.

mod daemon;
mod decisions;
mod keys;
mod navigation;
mod overlays;
mod pickers;
mod search;
mod sync;

use ratatui::layout::Size;

use crate::{
    effect::Effect,
    event::Event,
    state::{State, overlay::Overlay},
};

/// Applies an event to the state, and returns what the main loop must do as a result.
pub fn update(state: &mut State, event: Event) -> Vec<Effect> {
    let mut effects = Vec::new();
    match event {
        Event::Key(key) => effects.extend(keys::press(state, key)),
        Event::Paste(text) => overlays::paste(state, &text),
        Event::Resized(columns, rows) => state.size = Size::new(columns, rows),
        Event::Tick(now) => state.now = now,

        Event::Connected(jobs) => effects.extend(daemon::on_connected(state, jobs)),
        Event::Disconnected(cause) => state.connection_error = Some(cause),
        Event::Status(status) => effects.extend(daemon::on_status(state, status)),
        Event::Changed(change) => effects.extend(daemon::on_change(state, *change)),

        Event::JobPage(request, page) => state.all_jobs.receive_page(&request, page),
        Event::AuditPage(query, page) => state.audit_log.receive_page(query, page),
        Event::Detail(detail) => daemon::on_detail(state, *detail),
        Event::Read(ticket, chunk) => daemon::on_read(state, ticket, chunk.as_ref()),
        Event::Searched(source, offset) => search::on_searched(state, &source, offset),
        Event::Browsed {
            job,
            path,
            response,
        } => daemon::on_browsed(state, job, path, response),
        Event::Edited(job) => daemon::on_edited(state, *job),
        Event::Report { title, lines } => {
            // A report never replaces what the operator has opened since asking for it.
            if state.overlay.is_none() {
                state.overlay = Some(Overlay::text(title, lines));
            }
        }
        Event::Notice(notice) => state.notice = Some(notice),
    }

    effects.extend(sync::after_event(state));
    effects
}
