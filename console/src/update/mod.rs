//! Changes the state for each event. It does no I/O, and returns effects instead.

mod clock;
mod daemon;
mod decisions;
mod keys;
mod moving_on;
mod navigation;
mod overlays;
mod pickers;
mod reworking;
mod search;
mod sync;

pub use clock::tick_interval;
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
        Event::ShellEnded(notice) => {
            state.notice = Some(notice);
            // The terminal's own title was restored for the shell.
            state.window_title.clear();
        }
        Event::Tick(now) => clock::on_tick(state, now),

        Event::Connected(jobs) => effects.extend(daemon::on_connected(state, jobs)),
        Event::Disconnected(cause) => daemon::on_disconnected(state, cause),
        Event::Status(status) => effects.extend(daemon::on_status(state, status)),
        Event::Changed(change) => effects.extend(daemon::on_change(state, *change)),

        Event::JobPage(request, page) => state.all_jobs.receive_page(&request, page),
        Event::AuditPage(query, page) => state.audit_log.receive_page(query, page),
        Event::Detail(detail) => daemon::on_detail(state, *detail),
        Event::MarkedDetails(details) => decisions::on_marked_details(state, details),
        Event::Glance(detail, patch) => daemon::on_glance(state, *detail, &patch),
        Event::Previewed(job, answer) => {
            if let Some(open) = state.open_job.as_mut().filter(|open| open.id == job) {
                open.receive_preview(answer, state.now);
            }
        }
        Event::Figures(request, figures) => state.report.receive(&request, figures),
        Event::Read(ticket, chunk) => daemon::on_read(state, ticket, chunk.as_ref()),
        Event::Searched(source, offset) => search::on_searched(state, &source, offset),
        Event::Browsed {
            job,
            path,
            response,
        } => daemon::on_browsed(state, job, path, response),
        Event::Reworked(job) => reworking::on_reworked(state, *job),
        Event::Conflicted(work, cause) => reworking::on_conflict(state, work, cause),
        Event::Decided(jobs, message) => {
            effects.extend(moving_on::on_decided(state, &jobs, message))
        }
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
