//! Moves around the console: opening, going back, switching screens and tabs, and scrolling.

use crate::{
    areas::Areas,
    describe,
    effect::Effect,
    movement::{Direction, move_within},
    request::Request,
    state::{OpenJob, Screen, State, Tab, overlay::Overlay, waits},
};

/// Opens the selected job or audit entry. In an open job, it goes into the quarantined workspace.
pub fn open_selected(state: &mut State) -> Option<Effect> {
    if let Some(open) = &state.open_job {
        let path = match &open.browser {
            Some(browser) => browser.selected_path()?,
            None => Vec::new(),
        };
        return Some(Request::Browse { job: open.id, path }.into());
    }

    if state.is_on(Screen::Audit) {
        let entry = state.audit_log.selected()?;
        let title = format!("Entry {}", entry.cursor);
        state.overlay = Some(Overlay::text(title, describe::audit(entry)));
        return None;
    }

    let job = state.current_job()?;
    let open = OpenJob::new(job, Tab::first_for(job), state.look.ascii);
    Some(show_job(state, open))
}

/// Puts a job on the screen, and returns the request for its detail.
pub fn show_job(state: &mut State, open: OpenJob) -> Effect {
    let request = Request::Detail(open.id);
    state.open_job = Some(open);
    request.into()
}

/// Goes up one level: out of a directory, the browser or the job.
///
/// In a list, it clears the marks or, if there are none, the search.
pub fn go_back(state: &mut State) -> Option<Effect> {
    let Some(open) = &mut state.open_job else {
        if state.marked.is_empty() {
            state.all_jobs.set_search(String::new());
        } else {
            state.marked.clear();
        }
        return None;
    };

    if let Some(browser) = &open.browser {
        if let Some(path) = browser.parent_path() {
            return Some(Request::Browse { job: open.id, path }.into());
        }
        open.browser = None;
        return None;
    }

    // A decision moves the selection on before the daemon answers, and the daemon may refuse it.
    if open.job().is_some_and(waits) {
        state.inbox.list.select(open.id);
    }
    close_job(state);
    Some(Request::StopReading.into())
}

/// Takes the open job off the screen, with its search.
pub fn close_job(state: &mut State) {
    state.open_job = None;
    state.tab_search.clear();
    state.previewed = None;
}

/// Shows the previous or next tab of the open job, or else the previous or next screen.
pub fn show_neighbour(state: &mut State, direction: Direction) {
    match &mut state.open_job {
        Some(open) => show_tab(open, neighbour(&open.tabs(), open.tab, direction)),
        None => show_screen(state, neighbour(&Screen::ALL, state.screen, direction)),
    }
}

/// Shows the open job's tab with this number, or else the screen. If there is none, it stays put.
pub fn show_numbered(state: &mut State, number: usize) {
    match &mut state.open_job {
        Some(open) => {
            let tab = open.tabs().into_iter().find(|tab| tab.number() == number);
            show_tab(open, tab.unwrap_or(open.tab));
        }
        None => {
            let mut screens = Screen::ALL.into_iter();
            let screen = screens.find(|screen| screen.number() == number);
            show_screen(state, screen.unwrap_or(state.screen));
        }
    }
}

/// Switches to a screen, and drops the marks and the side pane of the one before.
pub fn show_screen(state: &mut State, screen: Screen) {
    state.screen = screen;
    state.marked.clear();
    state.previewed = None;
    state.side_pane.clear();
    state.report.refresh();
}

/// Scrolls the text that is in sight, or moves the selection of the list that is in sight.
pub fn scroll(state: &mut State, distance: isize) {
    if let Some(open) = &mut state.open_job {
        match &mut open.browser {
            Some(browser) => browser.scroll(distance),
            None => open.content_mut().scroll(distance),
        }
        return;
    }

    match state.screen {
        Screen::Inbox => state.inbox.list.move_selection(distance),
        Screen::Jobs => state.all_jobs.move_selection(distance),
        Screen::Audit => state.audit_log.move_selection(distance),
        Screen::Report => state.report.move_selection(distance),
        Screen::Repositories => {
            state.repo_row = move_within(state.repo_row, distance, state.status.repos.len());
            state.side_pane.clear();
        }
    }
}

/// Scrolls by a page. On the Repositories screen, it scrolls the selected repository's details.
pub fn scroll_page(state: &mut State, direction: Direction) {
    let areas = Areas::of(state);
    if state.selected_repo().is_some() {
        let rows = areas.side.height as isize;
        state.side_pane.scroll(direction.sign() * rows);
    } else {
        // One row of the old page stays in sight.
        let rows = areas.main.height.saturating_sub(1).max(1) as isize;
        scroll(state, direction.sign() * rows);
    }
}

fn show_tab(open: &mut OpenJob, tab: Tab) {
    open.tab = tab;
    open.browser = None;
}

/// Returns the item before or after `current`. The ends of the list are neighbours.
fn neighbour<T: Copy + PartialEq>(items: &[T], current: T, direction: Direction) -> T {
    let index = items.iter().position(|item| *item == current).unwrap_or(0);
    let next = match direction {
        Direction::Forward => index + 1,
        Direction::Backward => index + items.len() - 1,
    };
    items[next % items.len()]
}
