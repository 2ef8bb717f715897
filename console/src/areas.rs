//! Divides the screen into areas. `view` draws in them, and `update` sizes its panes to them.

use ratatui::layout::{
    Constraint::{Fill, Length, Max},
    Layout, Margin, Rect,
};

use crate::state::{
    Screen, State, Tab,
    overlay::{Dialog, Overlay},
};

/// The room that a window's border and padding take.
pub const WINDOW_MARGIN: Margin = Margin::new(2, 1);
/// The height of a field of one line, with its border.
pub const FIELD_HEIGHT: u16 = 3;

/// From this width on, there is room for a second column.
const TWO_COLUMN_WIDTH: u16 = 140;
/// From this width on, the hints need only one row.
const ONE_HINT_ROW_WIDTH: u16 = 160;
/// A window is at least this wide, if the screen is.
const WINDOW_WIDTH: u16 = 78;
const MAX_NOTICE_ROWS: u16 = 3;
/// How many rows the editor's window asks for, for each of its fields.
const EDITOR_ROWS_PER_FIELD: usize = 12;

/// Where each part of the screen is. A part that is not shown has an empty area.
#[derive(Default)]
pub struct Areas {
    /// The daemon's status.
    pub header: Rect,
    /// A lost connection, or the first trouble that the daemon reports.
    pub trouble: Rect,
    /// The open job's number, state and title.
    pub title: Rect,
    /// The names of the screens, or of the open job's tabs.
    pub tabs: Rect,
    /// The list, or the open job's tab.
    pub main: Rect,
    /// The line between `main` and `side`.
    pub divider: Rect,
    /// The details of what a list has selected, or a diff's files.
    pub side: Rect,
    /// A notice, or a prompt.
    pub notice: Rect,
    /// The keys that work now.
    pub hints: Rect,
    /// An overlay's window, with its border.
    pub window: Rect,
    /// The part of the window that scrolls.
    pub window_content: Rect,
}

impl Areas {
    /// Lays out the screen for a state.
    pub fn of(state: &State) -> Self {
        let has_trouble = state.connection_error.is_some() || state.troubles().next().is_some();
        let hints_fit_one_row = state.size.width >= ONE_HINT_ROW_WIDTH;
        let [header, trouble, title, tabs, body, notice, hints] = Layout::vertical([
            Length(1),
            Length(u16::from(has_trouble)),
            Length(u16::from(state.open_job.is_some())),
            Length(1),
            Fill(1),
            Length(notice_rows(state)),
            Length(if hints_fit_one_row { 1 } else { 2 }),
        ])
        .areas(Rect::new(0, 0, state.size.width, state.size.height));

        let [main, divider, side] = split_body(state, body);
        let mut areas = Self {
            header,
            trouble,
            title,
            tabs,
            main,
            divider,
            side,
            notice,
            hints,
            ..Self::default()
        };

        if let Some(overlay) = &state.overlay {
            areas.place_window(overlay, title.union(tabs).union(body));
        }
        areas
    }

    fn place_window(&mut self, overlay: &Overlay, room: Rect) {
        let width = WINDOW_WIDTH.max(room.width / 2).min(room.width);
        let columns = width.saturating_sub(2 * WINDOW_MARGIN.horizontal).into();
        let (content_rows, footer_rows) = match overlay {
            Overlay::Text { pane, .. } => (pane.rows_needed(columns), 0),
            Overlay::Dialog(dialog) => (dialog.pane.rows_needed(columns), footer_rows(dialog)),
            Overlay::Picker(picker) => (picker.items.len(), 0),
            Overlay::Editor(editor) => (editor.fields.len().max(2) * EDITOR_ROWS_PER_FIELD, 0),
            Overlay::Prompt(_) => return,
        };
        let height = u16::try_from(content_rows)
            .unwrap_or(u16::MAX)
            .saturating_add(footer_rows + 2 * WINDOW_MARGIN.vertical);

        self.window = room.centered(Max(width), Max(height));
        // What a dialog is about is at the top of the screen, and should stay in sight.
        if matches!(overlay, Overlay::Dialog(_)) {
            self.window.y = room.bottom() - self.window.height;
        }

        self.window_content = self.window.inner(WINDOW_MARGIN);
        self.window_content.height = self.window_content.height.saturating_sub(footer_rows);
    }
}

fn notice_rows(state: &State) -> u16 {
    if matches!(state.overlay, Some(Overlay::Prompt(_))) {
        return 1;
    }
    let Some(notice) = &state.notice else {
        return 0;
    };

    // Wrapping at words leaves the end of each row unused.
    let usable_width = state.size.width.saturating_sub(8).max(1);
    (notice.text().len() as u16 / usable_width + 1).min(MAX_NOTICE_ROWS)
}

/// Splits the middle of the screen into the main area, the divider and the side area.
fn split_body(state: &State, body: Rect) -> [Rect; 3] {
    let is_wide = state.size.width >= TWO_COLUMN_WIDTH;
    let shows_a_preview = state
        .open_job
        .as_ref()
        .is_some_and(|it| it.preview.is_some());

    if is_wide && state.tab() == Some(Tab::Diff) && !shows_a_preview {
        let file_list = Length(state.size.width / 4);
        let [side, divider, main] = Layout::horizontal([file_list, Length(2), Fill(1)]).areas(body);
        [main, divider, side]
    } else if is_wide && state.open_job.is_none() && state.screen != Screen::Report {
        Layout::horizontal([Fill(6), Length(2), Fill(5)]).areas(body)
    } else if state.is_on(Screen::Repositories) {
        let list_rows = (state.status.repos.len() as u16 + 1).min(body.height / 3);
        Layout::vertical([Length(list_rows), Length(1), Fill(1)]).areas(body)
    } else {
        [body, Rect::ZERO, Rect::ZERO]
    }
}

/// Counts the rows below a dialog's text: a gap and the buttons, its field, and its warning.
fn footer_rows(dialog: &Dialog) -> u16 {
    let field = FIELD_HEIGHT * u16::from(dialog.field.is_some());
    let warning = u16::from(dialog.stale_reason.is_some());
    2 + field + warning
}
