//! What is opened over a screen. Each swallows every key.

mod dialog;
mod editor;

use crossterm::event::{KeyCode, KeyEvent};
pub use dialog::Dialog;
pub use editor::Editor;
use ratatui::style::Style;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use crate::{describe::Line, pane::Pane, text::is_unsafe};

pub enum Overlay {
    /// Something to read.
    Text {
        title: String,
        pane: Pane,
    },
    Dialog(Dialog),
    Editor(Editor),
    Picker(Picker),
    Prompt {
        purpose: Purpose,
        field: Field,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    SearchJobs,
    SearchTab,
    Why,
}

pub struct Picker {
    pub title: &'static str,
    pub items: Vec<(Line, Choice)>,
    pub row: usize,
}

#[derive(Clone)]
pub enum Choice {
    File(u64),
    Filter(usize),
    Allow(String),
    Copy(String),
}

/// A text area that holds nothing which could act in a terminal.
pub struct Field {
    pub label: &'static str,
    pub area: Box<TextArea<'static>>,
    pub has_lines: bool,
}

impl Field {
    pub fn new(label: &'static str, text: &str, has_lines: bool) -> Self {
        let mut field = Self {
            label,
            area: Box::default(),
            has_lines,
        };
        field.area.set_cursor_line_style(Style::new());
        field.area.set_wrap_mode(if has_lines {
            WrapMode::WordOrGlyph
        } else {
            WrapMode::None
        });
        field.paste(text);
        field.area.move_cursor(CursorMove::Top);
        field.area.move_cursor(CursorMove::End);
        field
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n").trim().into()
    }

    pub fn press(&mut self, key: KeyEvent) {
        if matches!(key.code, KeyCode::Char(c) if is_unsafe(c)) {
            return;
        }
        self.area.input(key);
        if !self.has_lines && self.area.lines().len() > 1 {
            self.area.undo();
        }
    }

    pub fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.area.insert_str(text.replace(
            |c| is_unsafe(c) && !(self.has_lines && "\n\t".contains(c)),
            " ",
        ));
    }

    fn focus(&mut self, focused: bool) {
        self.area.set_cursor_style(if focused {
            Style::new().reversed()
        } else {
            Style::new()
        });
    }
}

/// How far a key moves in what is `page` rows high.
pub fn movement(key: KeyCode, page: isize) -> Option<isize> {
    Some(match key {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp | KeyCode::Char('b') => -page,
        KeyCode::PageDown | KeyCode::Char(' ') => page,
        KeyCode::Home | KeyCode::Char('g') => -isize::MAX,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => return None,
    })
}
