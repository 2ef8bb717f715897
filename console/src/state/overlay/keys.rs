//! What the overlays share in handling keys.

use crossterm::event::KeyCode;

use crate::{
    movement::{TO_END, TO_START},
    request::Request,
};

/// What a key did to a dialog or the editor.
pub enum KeyOutcome {
    /// The overlay stays open, and there is nothing to send.
    StaysOpen,
    /// The overlay closes, and there is nothing to send.
    Cancelled,
    /// The operator confirmed this request.
    Confirmed(Request),
}

/// Returns how far a key scrolls an overlay, or `None` if the key does not scroll.
pub fn scroll_distance(key: KeyCode, page_rows: isize) -> Option<isize> {
    match key {
        KeyCode::Up | KeyCode::Char('k') => Some(-1),
        KeyCode::Down | KeyCode::Char('j') => Some(1),
        KeyCode::PageUp | KeyCode::Char('b') => Some(-page_rows),
        KeyCode::PageDown | KeyCode::Char(' ') => Some(page_rows),
        KeyCode::Home | KeyCode::Char('g') => Some(TO_START),
        KeyCode::End | KeyCode::Char('G') => Some(TO_END),
        _ => None,
    }
}
