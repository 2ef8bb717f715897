//! Where each part of the screen is. `view` draws there, and `update` learns how much of a text fits.

use ratatui::layout::{
    Constraint::{Fill, Length, Max},
    Layout, Margin, Rect,
};

use crate::{
    open::Tab,
    overlay::Overlay,
    state::{Screen, State},
};

/// From this width on, there is room for a second column.
const WIDE: u16 = 140;
const WINDOW_WIDTH: u16 = 78;
/// A window's border and padding.
pub const FRAME: Margin = Margin::new(2, 1);

#[derive(Default)]
pub struct Areas {
    pub header: Rect,
    pub trouble: Rect,
    /// An open job's own line.
    pub title: Rect,
    pub tabs: Rect,
    pub main: Rect,
    pub rule: Rect,
    /// A preview, a repository's details, or a diff's files.
    pub side: Rect,
    pub notice: Rect,
    pub hints: Rect,
    pub window: Rect,
    /// The part of the window that scrolls.
    pub overlay: Rect,
}

impl Areas {
    pub fn of(state: &State) -> Self {
        let screen = Rect::new(0, 0, state.size.0, state.size.1);
        let row = |shown: bool| Length(shown.into());
        let notice = match &state.notice {
            _ if matches!(state.overlay, Some(Overlay::Prompt { .. })) => 1,
            Some(Ok(text) | Err(text)) => {
                (text.len() as u16 / screen.width.saturating_sub(8).max(1) + 1).min(3)
            }
            None => 0,
        };
        let [header, trouble, title, tabs, body, notice, hints] = Layout::vertical([
            Length(1),
            row(state.lost.is_some() || state.troubles().next().is_some()),
            row(state.open.is_some()),
            Length(1),
            Fill(1),
            Length(notice),
            Length(if screen.width >= WIDE + 20 { 1 } else { 2 }),
        ])
        .areas(screen);
        let is_wide = screen.width >= WIDE;
        let [main, rule, side] = match state.tab() {
            Some(Tab::Diff) if is_wide => {
                let [side, rule, main] =
                    Layout::horizontal([Length(screen.width / 4), Length(2), Fill(1)]).areas(body);
                [main, rule, side]
            }
            _ if state.open.is_none() && is_wide => {
                Layout::horizontal([Fill(6), Length(2), Fill(5)]).areas(body)
            }
            _ if state.is_on(Screen::Repositories) => {
                let rows = (state.status.repos.len() as u16 + 1).min(body.height / 3);
                Layout::vertical([Length(rows), Length(1), Fill(1)]).areas(body)
            }
            _ => [body, Rect::ZERO, Rect::ZERO],
        };
        let areas = Self {
            header,
            trouble,
            title,
            tabs,
            main,
            rule,
            side,
            notice,
            hints,
            ..Self::default()
        };
        areas.with_window(state, title.union(tabs).union(body))
    }

    fn with_window(self, state: &State, room: Rect) -> Self {
        let width = WINDOW_WIDTH.max(room.width / 2).min(room.width);
        let columns = width.saturating_sub(2 * FRAME.horizontal).into();
        let (rows, below) = match &state.overlay {
            Some(Overlay::Text { pane, .. }) => (pane.height_at(columns), 0),
            Some(Overlay::Dialog(dialog)) => (
                dialog.pane.height_at(columns),
                2 + 3 * u16::from(dialog.field.is_some()) + u16::from(dialog.stale.is_some()),
            ),
            Some(Overlay::Picker(picker)) => (picker.items.len(), 0),
            Some(Overlay::Editor(editor)) => (editor.fields.len() * 12, 0),
            Some(Overlay::Prompt { .. }) | None => return self,
        };
        let height = u16::try_from(rows)
            .unwrap_or(u16::MAX)
            .saturating_add(below + 2 * FRAME.vertical);
        let mut window = room.centered(Max(width), Max(height));
        // What a dialog is about is at the top of the screen, and should stay in sight.
        if matches!(state.overlay, Some(Overlay::Dialog(_))) {
            window.y = room.bottom() - window.height;
        }
        let inside = window.inner(FRAME);
        Self {
            window,
            overlay: Rect {
                height: inside.height.saturating_sub(below),
                ..inside
            },
            ..self
        }
    }
}
