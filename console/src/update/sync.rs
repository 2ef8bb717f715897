//! The steps that follow every event, and bring the rest of the state in line with it.

use ratatui::layout::Rect;

use crate::{
    areas::Areas,
    describe,
    effect::{Effect, Signal},
    event::Notice,
    request::Request,
    state::{JobVersion, Pane, Screen, State, TabContent, overlay::Overlay},
};

/// Fits the panes to the screen, and returns requests for whatever the screen lacks.
///
/// The effects also set the window's title, if that has changed.
pub fn after_event(state: &mut State) -> Vec<Effect> {
    unmark_unlisted_jobs(state);
    resize_panes(state);
    describe_selection(state);

    let requests = request_missing(state);
    let mut effects: Vec<_> = requests.into_iter().map(Effect::Request).collect();
    effects.extend(update_window_title(state));
    effects
}

/// A decision must not reach a marked job that has left the list, or has another plan by now.
fn unmark_unlisted_jobs(state: &mut State) {
    let Some(list) = state.job_list() else {
        return;
    };
    let is_still_marked = |id: &u64| {
        let listed = list.jobs.iter().find(|job| job.id == *id);
        listed.is_some_and(|job| state.is_marked(job))
    };
    let marked = state.marked.keys().copied();
    let lost: Vec<_> = marked.filter(|id| !is_still_marked(id)).collect();

    for lost in lost {
        state.marked.remove(&lost);
        let text = format!("Job {lost} is no longer marked: it has changed, or left this list.");
        state.notice = Some(Notice::Error(text));
    }
}

fn resize_panes(state: &mut State) {
    let areas = Areas::of(state);
    let resize = |pane: &mut Pane, area: Rect| pane.resize(area.width.into(), area.height.into());

    resize(&mut state.side_pane, areas.side);

    if let Some(open) = &mut state.open_job {
        resize(&mut open.content_mut().pane, areas.main);
        if let Some(browser) = &mut open.browser
            && let Some(pane) = &mut browser.content
        {
            resize(pane, areas.main);
        }
    }

    match &mut state.overlay {
        Some(Overlay::Text { pane, .. }) => resize(pane, areas.window_content),
        Some(Overlay::Dialog(dialog)) => resize(&mut dialog.pane, areas.window_content),
        Some(Overlay::Editor(_) | Overlay::Picker(_) | Overlay::Prompt(_)) | None => {}
    }
}

/// Fills the side pane with the selected repository or audit entry. Neither needs a request.
fn describe_selection(state: &mut State) {
    let lines = if state.is_on(Screen::Audit) {
        state.audit_log.selected().map(describe::audit)
    } else {
        state.selected_repo().map(describe::repo)
    };
    if let Some(lines) = lines {
        state.side_pane.replace(lines);
    }
}

/// Nothing is read for a screen or a tab until it is shown.
fn request_missing(state: &mut State) -> Vec<Request> {
    let mut requests = Vec::new();
    if state.connection_error.is_some() {
        return requests;
    }

    if let Some(open) = &mut state.open_job {
        requests.extend(open.next_preview_request(state.now));
        let TabContent { pane, feed } = open.content_mut();
        if let Some(feed) = feed {
            requests.extend(feed.next_request(pane));
        }
        return requests;
    }

    match state.screen {
        Screen::Jobs => requests.extend(state.all_jobs.next_request()),
        Screen::Audit => requests.extend(state.audit_log.next_request()),
        Screen::Report => requests.extend(state.report.next_request(state.now)),
        Screen::Inbox | Screen::Repositories => {}
    }
    requests.extend(request_preview(state));
    requests
}

/// Requests the selected job's detail, if there is room for a preview and it is out of date.
fn request_preview(state: &mut State) -> Option<Request> {
    let has_room = !Areas::of(state).side.is_empty();
    let wanted = match state.current_job() {
        Some(job) if has_room => Some(JobVersion {
            id: job.id,
            updated_at: job.updated_at,
        }),
        _ => None,
    };
    if wanted == state.previewed {
        return None;
    }

    // An older preview of the same job stays until the new one arrives. Another job's does not.
    let wanted_id = wanted.map(|job| job.id);
    let previewed_id = state.previewed.map(|job| job.id);
    if wanted_id != previewed_id && state.job_list().is_some() {
        state.side_pane.clear();
    }

    state.previewed = wanted;
    wanted_id.map(Request::Glance)
}

fn update_window_title(state: &mut State) -> Option<Effect> {
    let title = if state.connection_error.is_some() {
        "Cordon (disconnected)".into()
    } else if state.status.need_person > 0 {
        format!("({}) Cordon", state.status.need_person)
    } else {
        "Cordon".into()
    };
    if title == state.window_title {
        return None;
    }

    state.window_title.clone_from(&title);
    Some(Signal::Title(title).into())
}
