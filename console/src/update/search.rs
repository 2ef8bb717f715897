//! Searches a tab. The console searches the lines that it holds, and the daemon searches the rest.

use super::navigation;
use crate::{
    describe::Tone,
    effect::Effect,
    event::Notice,
    movement::Direction,
    request::{Request, Source},
    state::{
        Screen, State, TabContent, Target,
        overlay::{Overlay, PromptKind},
    },
};

/// What starts a hunk in a patch, with the end of the line before it.
const HUNK_START: &str = "\n@@ ";

/// Opens the prompt that searches the open job's tab, or else the one that searches all jobs.
pub fn open_prompt(state: &mut State) {
    if state.open_job.is_some() {
        state.overlay = Some(Overlay::prompt(PromptKind::SearchTab));
    } else {
        navigation::show_screen(state, Screen::Jobs);
        state.overlay = Some(Overlay::prompt(PromptKind::SearchJobs));
    }
}

/// Starts a search of the tab, or ends the search if `text` is empty.
///
/// A log that is being followed is searched backward from its end.
pub fn search_tab(state: &mut State, text: &str) -> Option<Effect> {
    state.tab_search = text.to_ascii_lowercase();
    let pane = &mut state.open_job.as_mut()?.content_mut().pane;
    pane.current_match = None;
    if text.is_empty() {
        return None;
    }

    let direction = if pane.following {
        Direction::Backward
    } else {
        Direction::Forward
    };
    next_match(state, direction)
}

/// Goes to the next match. If the loaded lines have none, it asks the daemon to search on.
pub fn next_match(state: &mut State, direction: Direction) -> Option<Effect> {
    let TabContent { pane, feed } = state.open_job.as_mut()?.content_mut();
    if let Some(line) = pane.next_match(&state.tab_search, direction) {
        pane.show_match(line);
        return None;
    }

    if let Some(feed) = feed
        && let Some(from) = feed.unloaded_from(direction, pane)
    {
        let request = Request::Search {
            source: feed.source.clone(),
            text: state.tab_search.clone(),
            from,
            direction,
        };
        return Some(request.into());
    }

    let message = match direction {
        Direction::Forward => "No match below. N looks above.",
        Direction::Backward => "No match above. n looks below.",
    };
    state.notice = Some(Notice::Error(message.into()));
    None
}

/// Goes to the previous or next hunk of a diff. If no hunk is left, it goes to a file instead.
pub fn next_hunk(state: &mut State, direction: Direction) -> Option<Effect> {
    let content = state.open_job.as_mut()?.content_mut();
    let feed = content.feed.as_ref()?;
    let pane = &mut content.pane;

    let hunk = pane.nearest_line(pane.top_line(), direction, |line| line.tone == Tone::Hunk);
    if let Some(line) = hunk {
        pane.show_line(line);
        return None;
    }

    if let Some(from) = feed.unloaded_from(direction, pane) {
        let request = Request::Search {
            source: feed.source.clone(),
            text: HUNK_START.into(),
            // The text starts with the line feed just before a line.
            from: from.saturating_sub(1),
            direction,
        };
        return Some(request.into());
    }

    content.jump_to_file(direction);
    None
}

/// Goes to the match that the daemon found, if the tab still shows the file that was searched.
pub fn on_searched(state: &mut State, source: &Source, offset: Option<u64>) {
    let Some(open) = &mut state.open_job else {
        return;
    };
    let TabContent { pane, feed } = open.content_mut();
    let Some(feed) = feed.as_mut().filter(|feed| feed.source == *source) else {
        return;
    };

    match offset {
        Some(offset) => feed.go_to(Target::Match(offset), pane),
        None => state.notice = Some(Notice::Error("No more matches that way.".into())),
    }
}
