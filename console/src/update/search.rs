//! Searching. What the console does not hold of a long text, the daemon searches.

use super::Effect;
use crate::{
    describe::Tone,
    open::Page,
    request::{Request, Source},
    state::State,
};

pub fn jobs(state: &mut State, text: String) {
    if state.all.search != text {
        state.all.search = text;
        state.all.start_over();
    }
}

/// A log that is being followed is searched from its end.
pub fn start(state: &mut State, text: &str) -> Option<Effect> {
    state.sought = text.to_ascii_lowercase();
    let pane = &mut state.open.as_mut()?.page_mut().pane;
    pane.hit = None;
    let forward = !pane.following;
    if text.is_empty() {
        None
    } else {
        next(state, forward)
    }
}

pub fn next(state: &mut State, forward: bool) -> Option<Effect> {
    let Page { pane, feed } = state.open.as_mut()?.page_mut();
    if pane.find(&state.sought, forward) {
        return None;
    }
    if let Some(feed) = feed
        && let Some(from) = feed.beyond(forward, pane)
    {
        return Some(
            Request::Search {
                source: feed.source.clone(),
                text: state.sought.clone(),
                from,
                forward,
            }
            .into(),
        );
    }
    state.notice = Some(Err(if forward {
        "No match below. N looks above."
    } else {
        "No match above. n looks below."
    }
    .into()));
    None
}

pub fn hunk(state: &mut State, forward: bool) -> Option<Effect> {
    let page = state.open.as_mut()?.page_mut();
    let (pane, feed) = (&mut page.pane, page.feed.as_ref()?);
    match (
        pane.nearest(pane.top(), forward, |line| line.tone == Tone::Hunk),
        feed.beyond(forward, pane),
    ) {
        (Some(line), _) => pane.show(line),
        (None, Some(from)) => {
            return Some(
                Request::Search {
                    source: feed.source.clone(),
                    text: "\n@@ ".into(),
                    from: from.saturating_sub(1),
                    forward,
                }
                .into(),
            );
        }
        (None, None) => page.jump_to_file(if forward { 1 } else { -1 }),
    }
    None
}

pub fn found(state: &mut State, source: &Source, offset: Option<u64>) {
    let Some(Page {
        pane,
        feed: Some(feed),
    }) = state.open.as_mut().map(|open| open.page_mut())
    else {
        return;
    };
    match offset {
        _ if feed.source != *source => {}
        Some(offset) => feed.go_to(offset, true, pane),
        None => state.notice = Some(Err("No more matches that way.".into())),
    }
}
